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
from actdb.ingest.downloads import INCEPTION5H, fetch

INCEPTIONS = ("inceptionv1", "inceptionv1-lucent")
FACTORY = re.compile(r"[\w.]+:\w+")
HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*")
WEIGHTS_FILES = ("model.safetensors", "model.safetensors.index.json", "pytorch_model.bin")


@dataclass(frozen=True)
class Model:
    """A model that has yet to be loaded, unless it came as Python code. Equal fingerprints give equal values."""

    name: str
    kind: Literal["inception", "timm", "transformers", "python"]
    source: str | None
    weights_sha256: str
    fingerprint: str
    weights: Path | None = None
    folder: Path | None = None
    preprocessing: Preprocessing | None = None
    module: Any = field(default=None, compare=False, repr=False)

    @property
    def is_inception5h(self) -> bool | None:
        return self.weights_sha256 == INCEPTION5H.sha256 if self.kind == "inception" else None

    def layer_name(self, given: str) -> str:
        if self.kind == "inception":
            return re.sub(r"^(?=\d[a-e]$)", "mixed", given.strip().lower())
        return given.strip()


def identify(
    model: Any = "inceptionv1",
    weights: str | os.PathLike[str] | None = None,
    preprocessing: Preprocessing | None = None,
) -> Model:
    """`model` is a built-in name, a hub name, a folder, `package.module:factory` or an nn.Module."""
    require_extra("ingest", "torch", "onnxruntime", "safetensors", "pooch")
    if not isinstance(preprocessing, Preprocessing | None):
        raise UserError("preprocessing must be an actdb.Preprocessing: peaks cannot be mapped back through a function.")
    weights_file = Path(weights).expanduser().resolve() if weights else None
    if weights_file and not weights_file.is_file():
        raise UserError(f"There is no weights file at {weights_file}.")
    name = os.fspath(model) if isinstance(model, str | os.PathLike) else None
    if name is None or (FACTORY.fullmatch(name) and not Path(name).is_dir()):
        from actdb.ingest.models.own import identify_own

        return identify_own(name or model, weights_file, preprocessing)
    chosen = asdict(preprocessing) if preprocessing else None
    if name.lower() in INCEPTIONS:
        name, weights_file = name.lower(), weights_file or fetch(INCEPTION5H)
        sha256 = file_sha256(weights_file)
        return Model(
            name, "inception", name, sha256, fingerprint([name, sha256, chosen]), weights_file, None, preprocessing
        )

    folder = Path(name).expanduser()
    if folder.is_dir():
        folder = folder.resolve()
        name, source = folder.name, str(folder)
    elif HUB_NAME.fullmatch(name):
        folder, source = download_from_hub(name), name
    else:
        raise UserError(
            f"Unknown model {name!r}. Use {nearest(name, INCEPTIONS)}, timm/NAME, OWNER/NAME from Hugging Face, "
            "a folder, or package.module:factory."
        )
    configs = [read_config(folder / "config.json"), read_config(folder / "preprocessor_config.json")]
    if "model_type" not in configs[0] and "architecture" not in configs[0]:
        raise UserError(
            f"{source} has no config.json from timm or transformers. For your own code, use module:factory."
        )
    files = [weights_file] if weights_file else [folder / file for file in weights_names(folder, source)]
    hashes = [file_sha256(file) for file in files]
    sha256 = hashes[0] if len(hashes) == 1 else fingerprint(hashes)
    kind: Literal["timm", "transformers"] = "timm" if "architecture" in configs[0] else "transformers"
    return Model(
        name, kind, source, sha256, fingerprint([configs, sha256, chosen]), weights_file, folder, preprocessing
    )


def model_of_scan(scan: dict[str, Any], model: Any = None, weights: str | os.PathLike[str] | None = None) -> Model:
    """The very model that made a scan, given its row in the store. `model` and `weights` say where it is now."""
    source = scan["model_source"]
    # An index may come from anyone, so code that it names is never run unasked.
    if model is None and (source is None or FACTORY.fullmatch(source)):
        raise UserError(f"The scan {scan['name']} ran your own code ({scan['model']}). Pass that again with --model.")
    weights = weights or scan["weights_file"]
    if weights and not Path(weights).expanduser().is_file():
        if not scan["is_inception5h"]:
            raise UserError(f"The weights of {scan['name']} are not at {weights}. Pass them with --weights.")
        weights = None
    for preprocessing in (None, Preprocessing(**json.loads(scan["preprocessing"]))):
        found = identify(source if model is None else model, weights, preprocessing)
        if found.fingerprint == scan["model_fingerprint"]:
            return found
    raise UserError(
        f"These are not the model and weights that made {scan['name']}: {scan['model']}, sha256 "
        f"{scan['weights_sha256'][:12]}. Pass those."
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


def download_from_hub(name: str) -> Path:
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
        try:
            return Path(hf_hub_download(name, file_name, revision=revision))
        except RemoteEntryNotFoundError:
            return None
        except Exception as error:  # The hub's client has no common base for its errors.
            raise UserError(
                f"Could not fetch {file_name} of {name} from Hugging Face ({type(error).__name__}). "
                "Check the name and the connection, or pass a folder that holds the model."
            ) from None

    config = get("config.json")
    if config is None:
        raise UserError(f"Hugging Face has no config.json for {name}. Check the name.")
    folder = config.parent  # Named after the commit, which every other file must come from too.
    if "architecture" not in read_config(config) and get("preprocessor_config.json", folder.name) is None:
        raise UserError(f"{name} has no preprocessor_config.json, so it does not seem to be a vision model.")
    if any(get(file_name, folder.name) for file_name in WEIGHTS_FILES):
        for file_name in weights_names(folder, name):
            get(file_name, folder.name)
    return folder
