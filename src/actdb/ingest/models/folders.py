"""A model's folder, for vision and language alike: fetching it from the Hugging Face hub, and finding its weights."""

import json
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from actdb.errors import UserError
from actdb.ingest.downloads import not_downloaded

# The first of these that a folder has is the one that the libraries load. An index lists a model's shards.
WEIGHTS_FILES = (
    "model.safetensors",
    "model.safetensors.index.json",
    "pytorch_model.bin",
    "pytorch_model.bin.index.json",
)


def read_config(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes())) if path.exists() else {}
    except (ValueError, TypeError) as error:
        raise UserError(f"{path} is not a JSON object: {error}") from None


def weights_names(folder: Path) -> list[str]:
    name = next((name for name in WEIGHTS_FILES if (folder / name).exists()), None)
    if name and name.endswith(".json"):
        return sorted(set(read_config(folder / name).get("weight_map", {}).values()))
    return [name] if name else []


def weights_files(folder: Path, model: str) -> list[Path]:
    if not (names := weights_names(folder)):
        raise UserError(f"{model} has no weights: none of {', '.join(WEIGHTS_FILES)}.")
    return [folder / name for name in names]


def hub_folder(repository: str, companions: Callable[[Path], Sequence[str]], may_download: bool) -> Path:
    """The cached folder of OWNER/NAME or OWNER/NAME@REVISION. No code is fetched, and nothing once the files are there.

    `companions` is given the folder once it has config.json. It refuses an unsuitable model before the weights come, or
    names the other files that are wanted, of which the model must have at least one.
    """
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    from huggingface_hub import snapshot_download
    from huggingface_hub.errors import GatedRepoError

    name, pinned, *_ = *repository.split("@"), "main"

    def snapshot(files: Sequence[str], revision: str = pinned, local_files_only: bool = False) -> Path:
        folder = snapshot_download(
            name, revision=revision, allow_patterns=list(files), local_files_only=local_files_only
        )
        return Path(folder)

    def has_companions(folder: Path) -> bool:
        names = companions(folder)
        return not names or any((folder / name).exists() for name in names)

    with suppress(FileNotFoundError):
        folder = snapshot(["config.json"], local_files_only=True)
        weights = [folder / name for name in weights_names(folder)]
        if weights and all(map(Path.exists, [folder / "config.json", *weights])) and has_companions(folder):
            return folder
    if not may_download:
        raise not_downloaded(repository)
    try:
        folder = snapshot(["config.json"])
        commit = folder.name  # Every other file must come from the same one.
        if not (folder / "config.json").exists():
            raise UserError(f"Hugging Face has no config.json for {repository}. Check the name.")
        snapshot(companions(folder) or ["config.json"], revision=commit)
        if not has_companions(folder):
            raise UserError(f"{repository} has none of {', '.join(companions(folder))}. Is it the right kind of model?")
        for file_name in WEIGHTS_FILES:
            if (snapshot([file_name], revision=commit) / file_name).exists():
                return snapshot(weights_names(folder), revision=commit)
    except UserError:
        raise
    except GatedRepoError as error:
        raise UserError(
            f"{name} is gated. Accept its terms on its Hugging Face page, then log in with `hf auth login`."
        ) from error
    except Exception as error:  # The hub's client has no common base for its errors.
        cause = (str(error) or type(error).__name__).splitlines()[0]
        raise UserError(
            f"{repository} is not a folder, and Hugging Face did not supply it: {cause}\n"
            "Check the name and the connection, or pass a folder that holds the model."
        ) from error
    return folder
