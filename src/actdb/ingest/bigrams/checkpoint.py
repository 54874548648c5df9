"""Finding a language model's files and telling them apart, all without importing torch."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from actdb.errors import UserError, require_extra
from actdb.files import file_sha256
from actdb.ingest.models.folders import hub_folder, weights_files

HUB_NAMES = {
    "distilgpt2": "distilbert/distilgpt2",
    **{name: f"openai-community/{name}" for name in ("gpt2", "gpt2-medium", "gpt2-large", "gpt2-xl")},
}
TOKENIZER_FILES = ["tokenizer.json", "tokenizer_config.json", "special_tokens_map.json", "vocab.json", "merges.txt"]


@dataclass(frozen=True)
class Checkpoint:
    name: str
    folder: Path
    weights_sha256: str
    vocab_size: int  # Some models have a few more embeddings than tokens.


def model_name(model: str) -> str:
    """One name for each model, whichever way it was written. A folder's is its absolute path."""
    path = Path(model).expanduser()
    if model not in HUB_NAMES and (path.exists() or model.startswith((".", "/", "~"))):
        return str(path.resolve())
    return {long: short for short, long in HUB_NAMES.items()}.get(model, model)


def find_checkpoint(model: str, may_download: bool = True) -> Checkpoint:
    """A folder, or a model on the Hugging Face hub, which is contacted only until the files are in its cache."""
    require_extra("ingest", "huggingface_hub", "torch", "transformer_lens")
    name = model_name(model)

    def tokenizer_files(folder: Path) -> list[str]:
        checked_config(name, folder)
        return TOKENIZER_FILES

    is_folder = Path(name).is_absolute()
    folder = Path(name) if is_folder else hub_folder(HUB_NAMES.get(name, name), tokenizer_files, may_download)
    config = checked_config(name, folder)
    return Checkpoint(name, folder, file_sha256(*weights_files(folder, name)), config["vocab_size"])


def checked_config(name: str, folder: Path) -> dict[str, Any]:
    try:
        config: dict[str, Any] = dict(json.loads((folder / "config.json").read_bytes()))
    except (OSError, ValueError, TypeError) as error:
        raise UserError(f"Cannot read config.json in {folder}. Pass a folder written by save_pretrained.") from error
    if any(value and ("rope" in key.split("_") or "rotary" in key) for key, value in config.items()):
        raise unsuitable(name, "it has rotary positions, so a score cannot be split into a query and a key by token")
    architecture = (config.get("architectures") or ["ForCausalLM"])[0]
    if not architecture.endswith(("ForCausalLM", "LMHeadModel")) or "vocab_size" not in config:
        raise unsuitable(name, f"it is a {architecture}, not a model that predicts the next token")
    return config


def unsuitable(name: str, reason: str) -> UserError:
    return UserError(
        f"The bigram formulas do not hold for {name}: {reason}.\n"
        "Use a model built like GPT-2, with learned positions and a LayerNorm before attention and before the MLP."
    )


def is_stored(checkpoint: Checkpoint, models: list[dict[str, Any]]) -> bool:
    """Whether the index has this model. Other weights under its name are refused."""
    hashes = [model["weights_sha256"] for model in models if model["name"] == checkpoint.name]
    if hashes and hashes != [checkpoint.weights_sha256]:
        raise UserError(
            f"The weights of {checkpoint.name} are not the ones that this index was made with. "
            "Keep the new ones in another folder, use another --db, or drop that model's runs and phrase lists."
        )
    return bool(hashes)
