"""`actdb.load_model`: finding again all that made a scan, for users' own experiments."""

from __future__ import annotations  # Or help() fails on the types that are not imported.

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from actdb.errors import require_extra
from actdb.index.bases import model_layers, scan_layers
from actdb.index.connection import index_path
from actdb.index.reading import reading
from actdb.index.resolver import find_scan
from actdb.ingest.bases.basis import Basis
from actdb.ingest.bases.choice import listed
from actdb.ingest.known_models import checkpoint_of_scan, model_of_scan
from actdb.ingest.models.model import INCEPTIONS

if TYPE_CHECKING:
    from torch import nn


def load_model(
    scan: str | None = None,
    *,
    layers: Sequence[str] | str = (),
    model: Any = None,
    weights: str | os.PathLike[str] | None = None,
    sae: Any = None,
    download: bool = False,
    db: str | os.PathLike[str] | None = None,
) -> nn.Module:
    """The very model that made a scan, with its preprocessing. Its attribute `module` is the plain model.

    Call it on one picture or one text. It gives a dict with a tensor of (positions, channels) for each of `layers`,
    which are the scan's own unless you name others. `model`, `weights` and `sae` are for what has moved since the scan,
    or was passed from Python. Apart from inception5h, a model is fetched only if `download` is set.
    """
    require_extra("ingest", "torch")
    from actdb.ingest.scan_models import PictureModel, TextModel

    with reading(index_path(db)) as connection:
        chosen = find_scan(connection, scan)
        known = model_layers(connection, chosen["model_fingerprint"])
        names = listed(layers) or list(scan_layers(connection, chosen["scan_id"]))
    kind = TextModel if chosen["kind"] == "text" else PictureModel
    return kind(chosen, origin_of(chosen, model, weights, download), names, bases_of(names, known, sae, download))


def origin_of(scan: dict[str, Any], model: Any, weights: str | os.PathLike[str] | None, download: bool) -> Any:
    """A scan's vision model, or its language model's checkpoint."""
    if scan["kind"] == "text":
        return checkpoint_of_scan(scan, model, download)
    # inception5h's address and hash are actdb's own, so fetching it needs no leave.
    return model_of_scan(scan, model, weights, download or scan["model_source"] in INCEPTIONS)


def bases_of(layers: Iterable[str | None], known: Mapping[str, Any], sae: Any, download: bool) -> list[Basis]:
    """Those of the layers that have one. `known` is from `model_layers`, and `sae` is any that is not where it was."""
    from actdb.ingest.bases.saes import load_sae
    from actdb.ingest.bases.stored import basis_of

    given = {basis.sha256: basis for basis in map(load_sae, listed(sae))}
    rows = (known.get(layer) for layer in dict.fromkeys(layers) if layer)
    return [basis_of(row, download, given.get(row["sha256"])) for row in rows if row]
