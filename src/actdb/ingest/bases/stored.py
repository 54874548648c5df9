"""Loading again the SAEs and directions that an index names, to check its values."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from actdb.errors import UserError
from actdb.ingest.bases.basis import UNKNOWN, Basis
from actdb.ingest.bases.directions import load_directions
from actdb.ingest.bases.saes import load_sae


def reloaded(
    layers: Iterable[str], known: Mapping[str, Any], download: bool
) -> tuple[list[Basis], dict[str, str], list[str]]:
    """The bases, the model's layer behind each layer that can be recomputed, and why each other one cannot."""
    bases, read, left_out = [], {}, []
    for layer in sorted(layers):
        try:
            if row := known.get(layer):
                bases.append(basis_of(row, download))
            read[layer] = row["source_layer"] if row else layer
        except UserError as reason:
            left_out.append(f"the layer {layer}. {reason}")
    return bases, read, left_out


def basis_of(row: Mapping[str, Any], download: bool, given: Basis | None = None) -> Basis:
    location = row["location"]
    if not given and location is None:
        raise UserError(f"{row['layer']} was passed from Python, and is not in a file.")
    if not given and not Path(location).is_absolute() and not download:
        raise UserError(f"{row['layer']} is the release {location}. Add --download to fetch that.")
    basis = given or (load_sae if row["basis"] == "sae" else load_directions)(location)
    if basis.sha256 != row["sha256"]:
        raise UserError(f"{location} has changed since the scan.")
    is_transcoder = basis.target not in ("", basis.source)
    return replace(
        basis, name=row["layer"], source=row["source_layer"], target=UNKNOWN if is_transcoder else row["source_layer"]
    )
