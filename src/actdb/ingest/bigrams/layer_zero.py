"""Layer 0 with its LayerNorms folded in and its writing weights centred, and the study's terms as factors."""

from dataclasses import dataclass

import torch
from torch import Tensor

from actdb.ingest.bigrams.transformer import Linear, Norm, Transformer


@dataclass(frozen=True)
class Factors:
    """For a first token a, a second token b and a neuron n with input weights w:

    score(a, b) = query[b] . key[a]
    head_term   = value[a] . head_reader[n]
    direct_term = embedding[b] . w + self_value[b] . self_reader[n]
    """

    query: Tensor
    key: Tensor
    value: Tensor
    self_value: Tensor
    head_reader: Tensor
    self_reader: Tensor


def centred(rows: Tensor) -> Tensor:
    return rows - rows.mean(-1, keepdim=True)


def folded(norm: Norm, reader: Linear) -> Linear:
    """What `reader` does after `norm`, as a map of the centred and scaled residual."""
    weight = reader.weight.cpu()
    return Linear(centred(weight.T * norm.weight.cpu()).T, reader.bias.cpu() + norm.bias.cpu() @ weight)


class LayerZero:
    """The weights that TransformerLens's compatibility mode gives, without its cost of rewriting every layer.

    They stay on the CPU, so that the stored factors do not depend on the device.
    """

    def __init__(self, transformer: Transformer, tokens: int) -> None:
        block = transformer.blocks[0]
        self.heads, self.eps, self.score_scale = block.heads, block.first_norm.eps, block.score_scale
        self.embeddings = centred(transformer.embeddings[:tokens].cpu())
        self.positions = centred(transformer.positions.cpu())
        self.query, self.key, self.value = (folded(block.first_norm, p) for p in (block.query, block.key, block.value))
        self.output = centred(block.output.weight.cpu()).unflatten(0, (self.heads, -1))  # [head, d_head, d_model]
        # Attention sums to one, so every head passes its value bias on whole.
        self.output_bias = centred(block.output.bias.cpu()) + self.value.bias @ self.output.flatten(0, 1)
        mlp_in = folded(block.second_norm, block.mlp_in)
        self.neuron_weights, self.neuron_bias = mlp_in.weight.T.contiguous(), mlp_in.bias  # [neuron, d_model]

    def of_head(self, weights: Tensor, head: int) -> Tensor:
        return weights.chunk(self.heads, -1)[head]

    def scale(self, centred_residual: Tensor) -> Tensor:
        """What LayerNorm divides by."""
        return (centred_residual.square().mean(-1, keepdim=True) + self.eps).sqrt()

    def factors(self, head: int, self_head: int, position: int) -> Factors:
        wanted = (self.query, head), (self.key, head), (self.value, head), (self.value, self_head)
        weights = torch.cat([self.of_head(part.weight, index) for part, index in wanted], 1)
        project = Linear(weights, torch.zeros(weights.shape[1]))
        slices = [project(rows) / self.scale(rows + self.positions[position]) for rows in self.embeddings.split(2048)]
        query, key, value, self_value = (part.contiguous() for part in torch.cat(slices).chunk(4, 1))
        return Factors(
            (query + self.of_head(self.query.bias, head)) * self.score_scale,
            key,
            value,
            self_value,
            head_reader=self.neuron_weights @ self.output[head].T,
            self_reader=self.neuron_weights @ self.output[self_head].T,
        )

    def terms(self, factors: Factors, neurons: list[int]) -> tuple[Tensor, Tensor]:
        """Every token's head term as a first token, and direct term as a second, each [token, neuron]."""
        direct = self.embeddings @ self.neuron_weights[neurons].T + factors.self_value @ factors.self_reader[neurons].T
        return factors.value @ factors.head_reader[neurons].T, direct

    def positional_kernels(self, position: int) -> Tensor:
        """[head, distance]: attention from one position if every token were the mean token, at a typical scale."""
        positions, mean = self.positions[: position + 1], self.embeddings.mean(0)
        spread = self.embeddings.var(0, correction=0).mean()
        x = (positions + mean) / (self.scale(positions + mean).square() + spread).sqrt()
        scores = (self.query(x[-1:]) * self.key(x)).unflatten(1, (self.heads, -1)).sum(2)
        return (scores.T * self.score_scale).softmax(1).flip(1)

    def same_token_attention(self, position: int) -> Tensor:
        """[head]: the attention that a token gives itself among 500 evenly spaced ones, all at one position."""
        tokens = torch.linspace(0, len(self.embeddings) - 1, 500).long().unique()
        residual = self.embeddings[tokens] + self.positions[position]
        x = residual / self.scale(residual)
        query, key = (part(x).unflatten(1, (self.heads, -1)) for part in (self.query, self.key))
        scores = torch.einsum("qhd,khd->hqk", query, key) * self.score_scale
        return scores.softmax(2).diagonal(dim1=1, dim2=2).mean(1)
