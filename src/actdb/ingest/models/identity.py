"""Which model is meant, worked out from its files alone, so that a scan with nothing to do loads nothing."""

import os
import re
from dataclasses import asdict
from pathlib import Path
from typing import Any, Literal

from actdb.errors import UserError, nearest, require_extra
from actdb.files import file_sha256, fingerprint
from actdb.geometry import Preprocessing
from actdb.ingest.downloads import INCEPTION5H, Download, fetch
from actdb.ingest.models.folders import hub_folder, read_config, weights_files
from actdb.ingest.models.model import FACTORY, INCEPTIONS, Model

HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*(@[\w.-]+)?")
PROCESSOR_FILES = ("preprocessor_config.json", "processor_config.json")


def identify(
    model: Any = "inceptionv1",
    weights: str | os.PathLike[str] | None = None,
    preprocessing: Preprocessing | None = None,
    *,
    download: bool = True,
    to_scan: bool = True,
) -> Model:
    """`model` is a built-in name, a hub name, a folder, `package.module:factory` or an nn.Module.

    Without `to_scan`, only its shapes are wanted, so it may be untrained or random.
    """
    require_extra("ingest", "torch", "onnxruntime", "safetensors", "requests")
    if not isinstance(preprocessing, Preprocessing | None):
        raise UserError("preprocessing must be an actdb.Preprocessing: peaks cannot be mapped back through a function.")
    weights_file = Path(weights).expanduser().resolve() if weights else None
    if weights_file and not weights_file.is_file():
        raise UserError(f"There is no weights file at {weights_file}.")
    name = os.fspath(model) if isinstance(model, str | os.PathLike) else None
    if name is None or (FACTORY.fullmatch(name) and not Path(name).is_dir()):
        from actdb.ingest.models.own import identify_own

        return identify_own(name or model, weights_file, preprocessing, to_scan)
    chosen = asdict(preprocessing) if preprocessing else None
    if name.lower() in INCEPTIONS:
        name, weights_file = name.lower(), weights_file or fetch(INCEPTION5H, download)
        sha256 = file_sha256(weights_file)
        return Model(
            name, "inception", name, sha256, fingerprint([name, sha256, chosen]), weights_file, None, preprocessing
        )

    if name.lower().startswith("torchvision/") and not Path(name).is_dir():
        published = torchvision_weights(name := name.lower())
        sha256 = file_sha256(weights_file or fetch(published, download))
        code = fingerprint([name, published.file_name, sha256, chosen])
        return Model(name, "torchvision", name, sha256, code, weights_file, None, preprocessing)

    folder = Path(name).expanduser()
    if folder.is_dir():
        folder = folder.resolve()
        name, source = folder.name, str(folder)
    elif HUB_NAME.fullmatch(name):
        folder, source = hub_folder(hub_name(name), processor_files, download), name
    else:
        raise UserError(
            f"Unknown model {name!r}. Use {nearest(name, INCEPTIONS)}, timm/NAME, OWNER/NAME from Hugging Face, "
            "a folder, or package.module:factory."
        )
    configs = [read_config(folder / "config.json"), read_config(folder / "preprocessor_config.json")]
    if nested := read_config(folder / "processor_config.json").get("image_processor"):  # It overrides the other.
        configs.append(nested)
    if "model_type" not in configs[0] and "architecture" not in configs[0]:
        raise UserError(
            f"{source} has no config.json from timm or transformers. For your own code, use module:factory."
        )
    files = [weights_file] if weights_file else weights_files(folder, source)
    sha256 = file_sha256(*files)
    kind: Literal["timm", "transformers"] = "timm" if "architecture" in configs[0] else "transformers"
    return Model(
        name, kind, source, sha256, fingerprint([configs, sha256, chosen]), weights_file, folder, preprocessing
    )


def torchvision_weights(name: str) -> Download:
    """They are kept where torchvision looks for them. A file's name ends with the start of its SHA-256."""
    import torch
    from torchvision import models

    known = [f"torchvision/{each}" for each in models.list_models(models)]
    if name not in known:
        raise UserError(f"torchvision has no classifier {name!r}. Nearest: {nearest(name, known)}.")
    url = models.get_model_weights(name.partition("/")[2]).DEFAULT.url
    return Download(url, Path(url).stem.rpartition("-")[2], "--weights", Path(torch.hub.get_dir(), "checkpoints"))


def hub_name(name: str) -> str:
    """A timm architecture with no tag stands for its default weights."""
    if not name.startswith("timm/") or "." in name:
        return name
    import timm

    known = timm.is_model(name[5:]) and timm.get_pretrained_cfg(name[5:])
    return known.hf_hub_id if known and known.hf_hub_id else name


def processor_files(folder: Path) -> tuple[str, ...]:
    """timm keeps its preprocessing in config.json."""
    return () if "architecture" in read_config(folder / "config.json") else PROCESSOR_FILES
