"""Finding a language model's files and telling them apart, all without importing torch."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from actdb.errors import UserError, require_extra
from actdb.files import file_sha256, fingerprint
from actdb.ingest.models.folders import hub_folder, read_config, weights_files

HUB_NAMES = {
    "distilgpt2": "distilbert/distilgpt2",
    **{name: f"openai-community/{name}" for name in ("gpt2", "gpt2-medium", "gpt2-large", "gpt2-xl")},
}
OTHER_NAMES = {long: short for short, long in HUB_NAMES.items()} | {"gpt2-small": "gpt2"}
TOKENIZER_FILES = [
    *("tokenizer.json", "tokenizer_config.json", "special_tokens_map.json"),
    *("vocab.json", "merges.txt", "tokenizer.model"),
]

Config = dict[str, Any]


@dataclass(frozen=True)
class Checkpoint:
    name: str
    folder: Path
    weights_sha256: str
    config: Config = field(compare=False)

    def setting(self, *names: str) -> Any:
        """Each family of models has its own name for a setting."""
        config = self.config.get("text_config", self.config)
        return next((config[name] for name in names if config.get(name)), None)

    @property
    def vocab_size(self) -> int:
        """Some models have a few more embeddings than tokens."""
        return int(self.setting("vocab_size"))

    @property
    def short_name(self) -> str:
        return self.name.replace("\\", "/").rpartition("/")[2]

    def files_fingerprint(self) -> str:
        tokenizer = [file_sha256(file) for name in TOKENIZER_FILES if (file := self.folder / name).exists()]
        return fingerprint([self.config, self.weights_sha256, tokenizer])


def model_name(model: str) -> str:
    """One name for each model, whichever way it was written. A folder's is its absolute path."""
    path = Path(model).expanduser()
    if model not in HUB_NAMES and (path.exists() or model.startswith((".", "/", "~"))):
        return str(path.resolve())
    return OTHER_NAMES.get(model, model)


def predicts_tokens(config: Config) -> bool:
    architecture = (config.get("architectures") or ["ForCausalLM" if "vocab_size" in config else ""])[0]
    has_language_part = "text_config" in config and architecture.endswith("ForConditionalGeneration")
    return architecture.endswith(("ForCausalLM", "LMHeadModel")) or has_language_part


def require_causal(name: str, config: Config) -> None:
    if not predicts_tokens(config):
        kind = (config.get("architectures") or ["model of another kind"])[0]
        raise UserError(f"{name} is a {kind}, not a model that predicts the next token. Name one such as gpt2.")


def find_language_model(
    model: str, may_download: bool = True, require: Callable[[str, Config], None] = require_causal
) -> Checkpoint:
    """A folder, or a model on the Hugging Face hub, which is contacted only until the files are in its cache.

    `require` refuses an unsuitable model by its configuration, before its weights are fetched.
    """
    require_extra("ingest", "huggingface_hub", "torch", "transformer_lens")
    name = model_name(model)

    def checked_config(folder: Path) -> Config:
        if not (config := read_config(folder / "config.json")):
            raise UserError(f"Cannot read config.json in {folder}. Pass a folder written by save_pretrained.")
        require(name, config)
        return config

    def tokenizer_files(folder: Path) -> list[str]:
        checked_config(folder)
        return TOKENIZER_FILES

    is_folder = Path(name).is_absolute()
    folder = Path(name) if is_folder else hub_folder(HUB_NAMES.get(name, name), tokenizer_files, may_download)
    config = checked_config(folder)
    return Checkpoint(name, folder, file_sha256(*weights_files(folder, name)), config)
