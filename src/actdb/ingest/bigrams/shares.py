"""Every layer-0 neuron's activation on some phrases, split exactly among the heads, the direct path and the biases."""

import torch
from torch import Tensor

from actdb.ingest.bigrams.layer_zero import centred
from actdb.ingest.bigrams.model import LanguageModel

RESIDUAL, MIXED, ACTIVATION = "blocks.0.hook_in", "blocks.0.attn.o.hook_in", "blocks.0.mlp.in.hook_out"


def phrase_shares(model: LanguageModel, context: list[int], pairs: list[tuple[int, int]]) -> dict[str, Tensor]:
    """activation, bias and direct are [phrase, neuron]; heads is [phrase, neuron, head].

    The activation is read from the model's own forward pass. With the second LayerNorm's scale held at its real value,
    it is linear in what each component writes.
    """
    tokens = torch.tensor([[*context, *pair] for pair in pairs])
    _, cache = model.bridge.run_with_cache(tokens, names_filter=[RESIDUAL, MIXED, ACTIVATION], stop_at_layer=1)
    residual, mixed, activation = (
        cache[name].reshape(*tokens.shape, -1)[:, -1] for name in (RESIDUAL, MIXED, ACTIVATION)
    )

    layer = model.layer_zero
    direct = centred(residual)
    heads = torch.einsum("phd,hdm->phm", (mixed - layer.value.bias).unflatten(1, (layer.heads, -1)), layer.output)
    scale = layer.scale(direct + heads.sum(1) + layer.output_bias)
    weights = layer.neuron_weights.T
    return {
        "activation": activation,
        "bias": layer.neuron_bias + layer.output_bias @ weights / scale,
        "direct": direct @ weights / scale,
        "heads": (heads @ weights).transpose(1, 2) / scale[..., None],
    }
