"""What people write to scan text today. Each is spared its imports and loading, and gives tokens a second."""

import sys
import time
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from types import ModuleType

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

BATCH, CONTEXT = 16, 128
MODEL = "openai-community/gpt2"


class Seen(Exception):
    pass


def full_batches(texts: list[str], batches: int) -> torch.Tensor:
    """Documents packed together, so that no place in a batch is wasted."""
    ids = AutoTokenizer.from_pretrained(MODEL)("\n".join(texts[: 4 * batches]), verbose=False)["input_ids"]
    return torch.tensor(ids[: batches * BATCH * CONTEXT]).view(batches, BATCH, CONTEXT)


@torch.no_grad()
def loop(batches: torch.Tensor, stops: bool) -> float:
    """The careful loop stops at mlp6. The hook loop goes on through the output head."""
    model = AutoModelForCausalLM.from_pretrained(MODEL).eval()

    def hook(module: torch.nn.Module, given: tuple[torch.Tensor]) -> None:
        given[0].max(1), given[0].min(1), given[0].mean(1)
        if stops:
            raise Seen

    model.transformer.h[6].mlp.c_proj.register_forward_pre_hook(hook)
    times = []
    for batch in batches:
        with suppress(Seen):
            model(batch, use_cache=False)
        times.append(time.perf_counter())
    return batches[1:].numel() / (times[-1] - times[0])


def delphi(batches: torch.Tensor, sae_folder: Path) -> float:
    """It requires vllm, which its cache does not use, so that subpackage's own imports are skipped."""
    from sae_lens import SAE

    latents = sys.modules["delphi.latents"] = ModuleType("delphi.latents")
    latents.__path__ = [str(Path(find_spec("delphi").origin).parent / "latents")]
    from delphi.latents.cache import LatentCache

    model, sae = AutoModelForCausalLM.from_pretrained(MODEL).transformer.eval(), SAE.load_from_disk(sae_folder)
    cache, tokens = LatentCache(model, {"h.7": sae.encode}, batch_size=BATCH), batches.flatten(0, 1)
    with TemporaryDirectory() as folder:
        started = time.perf_counter()
        cache.run(tokens.numel(), tokens)
        cache.save_splits(5, Path(folder), save_tokens=False)
        return tokens.numel() / (time.perf_counter() - started)
