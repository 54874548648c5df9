"""The layers of a model, for people choosing one."""

import os
from typing import Any

from actdb.errors import require_extra
from actdb.geometry import Preprocessing
from actdb.ingest.models.identity import identify
from actdb.ingest.models.model import INCEPTIONS


def list_layers(
    model: Any, *, weights: str | os.PathLike[str] | None = None, preprocessing: Preprocessing | None = None
) -> list[dict[str, Any]]:
    """Each layer that `ingest_images` can scan: its name, kind, channels, grid and how its cells are placed."""
    require_extra("ingest", "torch")
    from actdb.ingest.models.experiments import with_tested_places
    from actdb.ingest.models.inception import InceptionV1
    from actdb.ingest.models.layers import survey
    from actdb.ingest.models.loading import INCEPTION_INPUT, Network, load

    if isinstance(model, str) and model.lower() in INCEPTIONS:  # Its shapes need no download.
        network = Network(InceptionV1(), preprocessing or INCEPTION_INPUT)
        layers = list(survey(network).layers.values())
    else:
        network = load(identify(model, weights, preprocessing, to_scan=False))
        layers = with_tested_places(network, list(survey(network).layers.values()))
    return [
        {
            "layer": layer.name,
            "module": type(network.module.get_submodule(layer.module)).__name__,
            "channels": layer.channels,
            "grid": "none" if layer.stored_grid.centres == "none" else "{} x {}".format(*layer.grid.shape),
            "centres": layer.stored_grid.centres,
        }
        for layer in layers
    ]
