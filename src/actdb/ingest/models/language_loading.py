"""Loading a language model and its tokenizer, without running any code that came with it."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from actdb.errors import UserError
from actdb.ingest.models.language import TOKENIZER_FILES, Checkpoint

SAFELY = {"trust_remote_code": False, "local_files_only": True}


@contextmanager
def loading(library: str, checkpoint: Checkpoint) -> Iterator[None]:
    """These imports make millions of lasting objects, which the garbage collector would walk again and again."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        from transformers.utils import logging

        logging.disable_progress_bar()
        yield
    except Exception as error:  # Three libraries read these files, and each has errors of its own.
        cause = (str(error) or type(error).__name__).splitlines()[0]
        raise UserError(f"{library} cannot load {checkpoint.name}: {cause}") from error
    finally:
        if was_enabled:
            gc.enable()


def load_tokenizer(checkpoint: Checkpoint) -> Any:
    if not any((checkpoint.folder / name).exists() for name in TOKENIZER_FILES):
        raise UserError(f"{checkpoint.name} lacks its tokenizer. Save the model's own tokenizer in the same folder.")
    with loading("transformers", checkpoint):
        from transformers import AutoTokenizer

        return AutoTokenizer.from_pretrained(checkpoint.folder, **SAFELY)


def load_causal(checkpoint: Checkpoint, precision: str) -> Any:
    with loading("transformers", checkpoint):
        from transformers import AutoModelForCausalLM

        model, report = AutoModelForCausalLM.from_pretrained(
            checkpoint.folder, dtype=precision, output_loading_info=True, **SAFELY
        )
    if missing := sorted(report["missing_keys"]):
        raise UserError(f"{checkpoint.name} lacks the weights {', '.join(missing[:3])}, which would be left random.")
    return model.eval().requires_grad_(False)


def boot_bridge(checkpoint: Checkpoint, precision: str = "float32") -> Any:
    with loading("TransformerLens", checkpoint):
        import torch
        from transformer_lens.model_bridge import TransformerBridge

        bridge = TransformerBridge.boot_transformers(
            str(checkpoint.folder), device="cpu", dtype=getattr(torch, precision), trust_remote_code=False
        )
    return bridge.eval().requires_grad_(False)
