"""The layers of a language model, for people choosing one."""

from typing import Any

import torch

from actdb.errors import UserError
from actdb.ingest.models.language import Checkpoint
from actdb.ingest.models.language_loading import boot_bridge, load_causal
from actdb.ingest.text.network import TextNetwork, has_token_vectors, usual_sites
from actdb.layer_names import hook_names, text_layer


def text_layers(checkpoint: Checkpoint) -> list[dict[str, Any]]:
    """The neurons and the residual stream, then TransformerLens's other hooks that give a vector for each token."""
    usual = list(usual_sites(load_causal(checkpoint, "auto")))
    with torch.no_grad():
        widths = TextNetwork(checkpoint, usual, "auto").widths() if usual else {}
        for name, width in hook_widths(checkpoint).items():
            widths.setdefault(text_layer(name), width)
    return [
        {"layer": name, "channels": width, "also_called": next(iter(hook_names(name)), "-")}
        for name, width in widths.items()
    ]


def hook_widths(checkpoint: Checkpoint) -> dict[str, int]:
    try:
        bridge = boot_bridge(checkpoint, "bfloat16")
    except UserError:  # It does not know every architecture.
        return {}
    short, long = (torch.zeros(2, tokens, dtype=torch.long) for tokens in (3, 5))
    first, second = (bridge.run_with_cache(ids)[1] for ids in (short, long))
    return {
        name: values.numel() // long.numel()
        for name, values in second.items()
        # Every module has a hook_in and a hook_out too, which only repeat these.
        if not name.endswith(("hook_in", "hook_out"))
        and has_token_vectors(values, long)
        and has_token_vectors(first[name], short)
    }
