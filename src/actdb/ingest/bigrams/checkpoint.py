"""The language models that the bigram formulas hold for, as far as their configurations tell."""

from typing import Any

from actdb.errors import UserError
from actdb.ingest.models.language import Checkpoint, Config, find_language_model, predicts_tokens


def find_checkpoint(model: str, may_download: bool = True) -> Checkpoint:
    return find_language_model(model, may_download, require_suitable)


def require_suitable(name: str, config: Config) -> None:
    if any(value and ("rope" in key.split("_") or "rotary" in key) for key, value in config.items()):
        raise unsuitable(name, "it has rotary positions, so a score cannot be split into a query and a key by token")
    if not predicts_tokens(config) or "vocab_size" not in config:
        architecture = (config.get("architectures") or ["model of another kind"])[0]
        raise unsuitable(name, f"it is a {architecture}, not a model that predicts the next token")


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
