"""What the real model does with each candidate after a context: the neurons' activations and the log-probability."""

import torch
from torch import Tensor

from actdb.ingest.bigrams.layer_zero import folded
from actdb.ingest.bigrams.transformer import Transformer, attend

PAIRS_AT_ONCE = 1024


class Confirmation:
    """Runs each first token through the model once, and each pair through layer 0's attention only.

    A second token's attention to the context and to itself does not depend on the first token, so it is worked out
    once. The first token then takes a share of each head's attention, and the rest is scaled down to match.
    """

    def __init__(self, transformer: Transformer, context: list[int], neurons: list[int], vocab: int) -> None:
        self.transformer, self.block = transformer, transformer.blocks[0]
        self.context = transformer.read(context)
        self.position = transformer.positions[len(context) + 1]
        mlp_in = folded(self.block.second_norm, self.block.mlp_in)
        self.neuron_weights = mlp_in.weight[:, neurons].to(transformer.device)
        self.neuron_bias = mlp_in.bias[neurons].to(transformer.device)

        self.query = self.position.new_empty(vocab, len(self.position)).unflatten(1, (self.block.heads, -1))
        self.mixed = torch.empty_like(self.query)
        self.log_attention = self.position.new_empty(vocab, self.block.heads)
        for start in range(0, vocab, PAIRS_AT_ONCE):
            some = slice(start, min(start + PAIRS_AT_ONCE, vocab))
            query, key, value = self.block.project(transformer.embeddings[some] + self.position)
            self.mixed[some], scores = attend(query, (key, value), self.context[0])
            self.query[some], self.log_attention[some] = query, scores.logsumexp(2)

    def confirm(self, first: Tensor, second: Tensor) -> tuple[Tensor, Tensor]:
        """Activations [pair, neuron] and log-probabilities [pair], for pairs in order of first token."""
        device = self.transformer.device
        tokens, places = first.unique_consecutive(return_inverse=True)
        final, memories = self.transformer.step(tokens.to(device), self.context)
        keys, values = memories[0]
        normaliser = self.transformer.log_normaliser(final)
        unembed = self.transformer.unembed

        activations, logprobs = [], []
        for a, b in zip(places.to(device).split(PAIRS_AT_ONCE), second.to(device).split(PAIRS_AT_ONCE), strict=True):
            activations.append(self.activations(keys.index_select(0, a), values.index_select(0, a), b))
            logits = unembed.weight.T.index_select(0, b).mul_(final.index_select(0, a)).sum(1) + unembed.bias[b]
            logprobs.append(logits - normaliser[a])
        return torch.cat(activations).cpu(), torch.cat(logprobs).cpu()

    def activations(self, keys: Tensor, values: Tensor, second: Tensor) -> Tensor:
        scores = keys.mul_(self.query.index_select(0, second)).sum(2)
        share = (scores - self.log_attention[second]).sigmoid()
        mixed = self.mixed.index_select(0, second).lerp_(values, share[..., None])
        residual = self.block.output(mixed.flatten(1))
        residual.add_(self.transformer.embeddings.index_select(0, second)).add_(self.position)
        normalised = torch.layer_norm(residual, self.position.shape, eps=self.block.second_norm.eps)
        return torch.addmm(self.neuron_bias, normalised, self.neuron_weights)
