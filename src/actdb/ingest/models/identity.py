"""Which model is meant, worked out from its files alone, so that a scan with nothing to do loads nothing."""

import json
import os
import re
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal

from actdb.errors import UserError, nearest, require_extra
from actdb.files import file_sha256, fingerprint
from actdb.geometry import Preprocessing
from actdb.ingest.downloads import INCEPTION5H, fetch, not_downloaded
from actdb.ingest.models.response import Response
from actdb.layer_names import inception_layers, spellings_of

INCEPTIONS = ("inceptionv1", "inceptionv1-lucent")
FACTORY = re.compile(r"[\w.]+:\w+")
HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*")
WEIGHTS_FILES = ("model.safetensors", "model.safetensors.index.json", "pytorch_model.bin")


@dataclass(frozen=True)
class Model:
    """A model that has yet to be loaded, unless it came as Python code.

    `files_fingerprint` stands for its weights, code and preprocessing. `response` is what it computes, if known.
    """

    name: str
    kind: Literal["inception", "timm", "transformers", "python"]
    source: str | None
    weights_sha256: str
    files_fingerprint: str
    weights: Path | None = None
    folder: Path | None = None
    preprocessing: Preprocessing | None = None
    module: Any = field(default=None, compare=False, repr=False)
    response: Response | None = field(default=None, compare=False, repr=False)

    @property
    def is_inception5h(self) -> bool | None:
        return self.weights_sha256 == INCEPTION5H.sha256 if self.kind == "inception" else None

    def layer_name(self, given: str) -> str:
        if self.kind != "inception":
            return given.strip()
        typed = given.strip().lower()
        return next((name for name in inception_layers() if typed in spellings_of(name)), typed)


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
    require_extra("ingest", "torch", "onnxruntime", "safetensors", "pooch")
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

    folder = Path(name).expanduser()
    if folder.is_dir():
        folder = folder.resolve()
        name, source = folder.name, str(folder)
    elif HUB_NAME.fullmatch(name):
        folder, source = download_from_hub(name, download), name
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
    files = [weights_file] if weights_file else [folder / file for file in weights_names(folder, source)]
    sha256 = file_sha256(*files)
    kind: Literal["timm", "transformers"] = "timm" if "architecture" in configs[0] else "transformers"
    return Model(
        name, kind, source, sha256, fingerprint([configs, sha256, chosen]), weights_file, folder, preprocessing
    )


def read_config(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes())) if path.exists() else {}
    except (ValueError, TypeError) as error:
        raise UserError(f"{path} is not a JSON object: {error}") from None


def weights_names(folder: Path, source: str) -> list[str]:
    name = next((name for name in WEIGHTS_FILES if (folder / name).exists()), None)
    if name is None:
        raise UserError(f"{source} has no weights: none of {', '.join(WEIGHTS_FILES)}.")
    return sorted(set(read_config(folder / name)["weight_map"].values())) if name.endswith(".json") else [name]


def download_from_hub(name: str, download: bool) -> Path:
    """The cached folder of a model's configuration and weights. No code is fetched, and a cached file costs no call."""
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    from huggingface_hub import hf_hub_download, try_to_load_from_cache
    from huggingface_hub.errors import RemoteEntryNotFoundError

    if name.startswith("timm/") and "." not in name:
        import timm

        known = timm.is_model(name[5:]) and timm.get_pretrained_cfg(name[5:])
        name = known.hf_hub_id if known and known.hf_hub_id else name

    def get(file_name: str, revision: str | None = None) -> Path | None:
        cached = try_to_load_from_cache(name, file_name, revision=revision)
        if cached is not None:
            return Path(cached) if isinstance(cached, str) else None
        if not download:
            return None
        try:
            return Path(hf_hub_download(name, file_name, revision=revision))
        except Exception as error:  # The hub's client has no common base for its errors.
            # A mirror's plain 404 comes wrapped in another error.
            response = getattr(error.__cause__, "response", None)
            if isinstance(error, RemoteEntryNotFoundError) or getattr(response, "status_code", None) == 404:
                return None
            raise UserError(
                f"Could not fetch {file_name} of {name} from Hugging Face ({type(error).__name__}). "
                "Check the name and the connection, or pass a folder that holds the model."
            ) from None

    if not download and try_to_load_from_cache(name, "config.json") is None:
        raise not_downloaded(name)
    config = get("config.json")
    if config is None:
        raise UserError(f"Hugging Face has no config.json for {name}. Check the name.")
    folder = config.parent  # Named after the commit, which every other file must come from too.
    if "architecture" not in read_config(config):
        # The weights come last, so once they are there, a file that is absent need not be asked for again.
        if not any((folder / file_name).exists() for file_name in WEIGHTS_FILES):
            get("processor_config.json", folder.name)
        if not (get("preprocessor_config.json", folder.name) or (folder / "processor_config.json").exists()):
            raise UserError(f"{name} has no preprocessor_config.json, so it does not seem to be a vision model.")
    if any(get(file_name, folder.name) for file_name in WEIGHTS_FILES):
        for file_name in weights_names(folder, name):
            get(file_name, folder.name)
    return folder
