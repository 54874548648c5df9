"""`actdb.load_model`: finding again all that made a scan, for users' own experiments."""

from __future__ import annotations  # Or help() fails on the types that are not imported.

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from actdb.errors import require_extra
from actdb.index.bases import model_layers, scan_layers
from actdb.index.connection import index_path
from actdb.index.reading import reading
from actdb.index.resolver import find_scan
from actdb.ingest.bases.choice import listed
from actdb.ingest.known_models import checkpoint_of_scan, model_of_scan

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
    or was passed from Python. A model that the index names is fetched only if `download` is set.
    """
    require_extra("ingest", "torch")
    from actdb.ingest.bases.saes import load_sae
    from actdb.ingest.bases.stored import basis_of
    from actdb.ingest.scan_models import PictureModel, TextModel

    with reading(index_path(db)) as connection:
        chosen = find_scan(connection, scan)
        known = model_layers(connection, chosen["model_fingerprint"])
        names = listed(layers) or list(scan_layers(connection, chosen["scan_id"]))
    given = {basis.sha256: basis for basis in map(load_sae, listed(sae))}
    bases = [basis_of(row, download, given.get(row["sha256"])) for name in names if (row := known.get(name))]
    if chosen["kind"] == "text":
        return TextModel(chosen, checkpoint_of_scan(chosen, model, download), names, bases)
    return PictureModel(chosen, model_of_scan(chosen, model, weights, download), names, bases)
