"""The layers of a model, for people choosing one."""

import os
from pathlib import Path
from typing import Any

from actdb.errors import UserError, require_extra
from actdb.geometry import Preprocessing
from actdb.ingest.models.identity import HUB_NAME, identify
from actdb.ingest.models.language import HUB_NAMES, Config, find_language_model, predicts_tokens
from actdb.ingest.models.model import INCEPTIONS


def list_layers(
    model: Any, *, weights: str | os.PathLike[str] | None = None, preprocessing: Preprocessing | None = None
) -> list[dict[str, Any]]:
    """Each layer that can be scanned, with its channels. A vision model's have their grids too."""
    require_extra("ingest", "torch")
    if is_language_model(model):
        from actdb.ingest.text.layers import text_layers

        return text_layers(find_language_model(os.fspath(model)))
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


def is_language_model(model: Any) -> bool:
    """As its configuration tells. One that also sees pictures counts as a vision model."""

    class Told(UserError):
        pass

    def tell(name: str, config: Config) -> None:
        raise Told(predicts_tokens(config) and "vision_config" not in config)

    name = os.fspath(model) if isinstance(model, str | os.PathLike) else ""
    is_named = name in HUB_NAMES or (HUB_NAME.fullmatch(name) and not name.startswith(("timm/", "torchvision/")))
    if is_named or (name and Path(name).expanduser().is_dir()):
        try:
            find_language_model(name, require=tell)
        except Told as told:
            return bool(told.args[0])
        except UserError:  # Loading it as a vision model says what is wrong.
            pass
    return False
