"""One forward step for many tokens that all follow the same context, whose keys and values are computed once.

The model's own cache would be copied for every token of a batch. `LanguageModel` checks this step against the model.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    **dict.fromkeys(["gelu_new", "gelu_fast", "gelu_pytorch_tanh"], partial(functional.gelu, approximate="tanh")),
    "gelu": functional.gelu,
    "relu": functional.relu,
}
LARGE_BATCH = 64
LOGITS_AT_ONCE = 4096

# One layer's keys and values, each [token, head, d_head].
Memory = tuple[Tensor, Tensor]


@dataclass
class Linear:
    weight: Tensor  # [in, out]
    bias: Tensor

    def __call__(self, x: Tensor) -> Tensor:
        if len(x) >= LARGE_BATCH and x.is_cpu and torch.backends.mkldnn.is_available():
            # oneDNN, as torch.compile calls it: twice the speed of torch's default library on AMD processors.
            return torch.ops.mkldnn._linear_pointwise(x, self.packed, self.bias, "none", [], "")
        return torch.addmm(self.bias, x, self.weight)

    @cached_property
    def packed(self) -> Tensor:
        return torch.ops.mkldnn._reorder_linear_weight(self.weight.T, 1024)


@dataclass
class Norm:
    weight: Tensor
    bias: Tensor
    eps: float

    def __call__(self, x: Tensor) -> Tensor:
        return functional.layer_norm(x, self.weight.shape, self.weight, self.bias, self.eps)


class Block:
    def __init__(self, block: Any, config: Any, layer: int, device: torch.device) -> None:
        def linear(weight: Tensor, bias: Tensor | None) -> Linear:
            return Linear(weight.to(device), (torch.zeros(weight.shape[1]) if bias is None else bias).to(device))

        def every_head(weight: Tensor, bias: Tensor | None) -> Linear:
            """Side by side. Where all heads share one key or value matrix, each gets a copy."""
            every = config.n_heads, -1
            weights = weight.expand(*every, -1).permute(1, 0, 2).flatten(1)
            return linear(weights, None if bias is None else bias.expand(every).flatten())

        attention = block.attn
        self.heads = config.n_heads
        self.query = every_head(attention.W_Q, attention.b_Q)
        self.key = every_head(attention.W_K, attention.b_K)
        self.value = every_head(attention.W_V, attention.b_V)
        self.output = linear(attention.W_O.flatten(0, 1), attention.b_O)
        self.mlp_in = linear(block.mlp.W_in, block.mlp.b_in)
        self.mlp_out = linear(block.mlp.W_out, block.mlp.b_out)
        self.first_norm, self.second_norm = (norm(part, config, device) for part in (block.ln1, block.ln2))
        self.activation = ACTIVATIONS[config.act_fn]
        self.score_scale = config.d_head**-0.5 if config.use_attn_scale else 1.0
        if config.scale_attn_by_inverse_layer_idx:
            self.score_scale /= layer + 1

    def project(self, residual: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Scaled queries, keys and values, each [token, head, d_head]."""
        x = self.first_norm(residual)
        query, key, value = (part(x).unflatten(1, (self.heads, -1)) for part in (self.query, self.key, self.value))
        return query.mul_(self.score_scale), key, value

    def step(self, residual: Tensor, context: Memory) -> tuple[Tensor, Memory]:
        query, key, value = self.project(residual)
        mixed, _ = attend(query, (key, value), context)
        residual = self.output(mixed.flatten(1)).add_(residual)
        return self.mlp_out(self.activation(self.mlp_in(self.second_norm(residual)))).add_(residual), (key, value)


def attend(query: Tensor, own: Memory, context: Memory) -> tuple[Tensor, Tensor]:
    """Each token attends to the context and to itself. Returns the mixed values, and the scores behind the mix."""
    scores = torch.cat([torch.einsum("nhd,chd->nhc", query, context[0]), (query * own[0]).sum(2, keepdim=True)], 2)
    pattern = scores.softmax(2)
    from_context = torch.einsum("nhc,chd->nhd", pattern[..., :-1], context[1])
    return (pattern[..., -1:] * own[1]).add_(from_context), scores


def norm(part: Any, config: Any, device: torch.device) -> Norm:
    return Norm(part.weight.to(device), part.bias.to(device), config.eps)


class Transformer:
    def __init__(self, bridge: Any, device: torch.device) -> None:
        config = bridge.cfg
        self.device = device
        self.embeddings: Tensor = bridge.W_E.to(device)
        self.positions: Tensor = bridge.W_pos[-config.n_ctx :].to(device)  # OPT's table starts with two unused rows.
        self.blocks = [Block(block, config, layer, device) for layer, block in enumerate(bridge.blocks)]
        self.final_norm = norm(bridge.ln_final, config, device)
        self.unembed = Linear(bridge.W_U.to(device), bridge.b_U.to(device))
        self.unembed_slices = [
            Linear(*pair)
            for pair in zip(
                self.unembed.weight.split(LOGITS_AT_ONCE, 1), self.unembed.bias.split(LOGITS_AT_ONCE), strict=True
            )
        ]

    def step(self, tokens: Tensor, context: list[Memory]) -> tuple[Tensor, list[Memory]]:
        """What the unembedding reads after each token, and the tokens' own keys and values in every layer."""
        residual = self.embeddings[tokens] + self.positions[len(context[0][0])]
        memories = []
        for block, layer_context in zip(self.blocks, context, strict=True):
            residual, memory = block.step(residual, layer_context)
            memories.append(memory)
        return self.final_norm(residual), memories

    def read(self, tokens: list[int]) -> list[Memory]:
        """A context's keys and values in every layer."""
        first = self.blocks[0]
        nothing = first.key.bias.view(1, first.heads, -1)[:0]
        context = [(nothing, nothing)] * len(self.blocks)
        for token in tokens:
            _, memories = self.step(torch.tensor([token], device=self.device), context)
            context = [
                (torch.cat([keys, key]), torch.cat([values, value]))
                for (keys, values), (key, value) in zip(context, memories, strict=True)
            ]
        return context

    def log_normaliser(self, final: Tensor) -> Tensor:
        """What to take from a logit to get a log-probability. All the logits at once would not stay in cache."""
        return torch.stack([part(final).logsumexp(1) for part in self.unembed_slices]).logsumexp(0)
