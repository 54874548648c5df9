"""One forward step for many tokens that all follow the same context, whose keys and values are computed once.

The model's own cache would be copied for every token of a batch. `LanguageModel` checks this step against the model.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from actdb.ingest.models.onnx_runtime import compiled

ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    **dict.fromkeys(["gelu_new", "gelu_fast", "gelu_pytorch_tanh"], partial(functional.gelu, approximate="tanh")),
    "gelu": functional.gelu,
    "relu": functional.relu,
}
LARGE_BATCH = 4
ROWS_OF_LOGITS = 128  # More would not stay in the cache.

# One layer's keys and values. A context's are [place, head, d_head], and a batch's own are [row, place, head, d_head].
Memory = tuple[Tensor, Tensor]


@dataclass
class Linear:
    weight: Tensor  # [in, out]
    bias: Tensor

    def __call__(self, x: Tensor) -> Tensor:
        if len(x) >= LARGE_BATCH and x.is_cpu:
            return torch.from_numpy(self.on_cpu(x.numpy()))
        return torch.addmm(self.bias, x, self.weight)

    @cached_property
    def on_cpu(self) -> Callable[[np.ndarray], np.ndarray]:
        """ONNX Runtime has up to twice the speed of torch's default library on AMD processors."""
        constants = {"weight": self.weight.numpy(), "bias": self.bias.numpy()}
        return compiled([("Gemm", ["x", *constants], "y", {})], constants, constants["weight"])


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

    def step(self, residual: Tensor, context: Memory, earlier: Memory | None) -> tuple[Tensor, Memory]:
        query, key, value = self.project(residual)
        own = key[:, None], value[:, None]
        if earlier:
            own = torch.cat([earlier[0], own[0]], 1), torch.cat([earlier[1], own[1]], 1)
        mixed, _ = attend(query, own, context)
        residual = self.output(mixed.flatten(1)).add_(residual)
        return self.mlp_out(self.activation(self.mlp_in(self.second_norm(residual)))).add_(residual), own


def attend(query: Tensor, own: Memory, context: Memory) -> tuple[Tensor, Tensor]:
    """Each row attends to the context and to its own tokens. Returns the mixed values, and their scores."""
    scores = torch.cat([torch.einsum("nhd,chd->nhc", query, context[0]), (query[:, None] * own[0]).sum(3).mT], 2)
    on_context, on_own = scores.softmax(2).split([len(context[0]), own[0].shape[1]], 2)
    mixed = torch.einsum("nhc,chd->nhd", on_context, context[1]).contiguous()
    for share, values in zip(on_own.unbind(2), own[1].unbind(1), strict=True):
        mixed.addcmul_(share[..., None], values)
    return mixed, scores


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

    def step(
        self, tokens: Tensor, context: list[Memory], earlier: list[Memory] | None = None
    ) -> tuple[Tensor, list[Memory]]:
        """What the unembedding reads after each token, and each row's own keys and values in every layer.

        `earlier` is what the step before returned, for rows that have tokens of their own after the context.
        """
        place = len(context[0][0]) + (earlier[0][0].shape[1] if earlier else 0)
        residual = self.embeddings[tokens] + self.positions[place]
        memories = []
        for layer, block in enumerate(self.blocks):
            residual, memory = block.step(residual, context[layer], earlier[layer] if earlier else None)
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
                (torch.cat([keys, key[0]]), torch.cat([values, value[0]]))
                for (keys, values), (key, value) in zip(context, memories, strict=True)
            ]
        return context

    def logprobs(self, final: Tensor) -> Iterator[tuple[slice, Tensor]]:
        """For some rows at a time: which they are, and the log-probability of every next token."""
        for start in range(0, len(final), ROWS_OF_LOGITS):
            rows = slice(start, start + ROWS_OF_LOGITS)
            logits = self.unembed(final[rows])
            yield rows, torch.log_softmax(logits, 1, out=logits)

    def after(self, context: list[int]) -> Tensor:
        """The log-probability of every token after a context."""
        final, _ = self.step(torch.tensor(context[-1:], device=self.device), self.read(context[:-1]))
        return self.unembed(final)[0].log_softmax(0)
