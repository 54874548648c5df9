"""What the real model does after a context: the pairs that it expects, and layer 0's activations on any pair."""

import torch
from torch import Tensor

from actdb.ingest.bigrams.candidates import few_nonzero
from actdb.ingest.bigrams.layer_zero import folded
from actdb.ingest.bigrams.pieces import Columns, in_pieces
from actdb.ingest.bigrams.transformer import Linear, Transformer, attend

EXPECTED_LOGPROB = -6.5  # It separates real phrases from false ones well.


class Expectations:
    """Runs each first token through the whole model once, which gives every second token's log-probability."""

    def __init__(self, transformer: Transformer, context: list[int], tokens: int) -> None:
        self.transformer, self.context, self.tokens = transformer, transformer.read(context), tokens

    def examine(self, firsts: Tensor, kinds: Tensor, first: Tensor, second: Tensor) -> dict[str, Tensor]:
        """`firsts` are in order, and so are the pairs `first` and `second`, whose log-probabilities are wanted.

        `kinds` is [kind, first], with 1 for the first tokens of a kind. `sums` gives each second token's total
        probability after each kind, and the other three are the expected pairs.
        """
        places = torch.searchsorted(firsts, first)

        def some(rows: slice) -> Columns:
            pairs = (places >= rows.start) & (places < rows.stop)
            return self.examine_piece(firsts[rows], kinds[:, rows], places[pairs] - rows.start, second[pairs])

        found = in_pieces(some, len(firsts), self.transformer.device)
        return found | {"sums": found["sums"].sum(0)}

    def examine_piece(self, firsts: Tensor, kinds: Tensor, places: Tensor, second: Tensor) -> Columns:
        final, _ = self.transformer.step(firsts.to(self.transformer.device), self.context)
        logprob, sums, expected = torch.empty(len(places)), torch.zeros(len(kinds), self.tokens), []
        for rows, logprobs in self.transformer.logprobs(final):
            logprobs = logprobs.cpu()
            pairs = slice(*torch.searchsorted(places, torch.tensor([rows.start, rows.stop])).tolist())
            logprob[pairs] = logprobs[places[pairs] - rows.start, second[pairs]]
            if len(kinds):
                found = torch.from_numpy(few_nonzero(logprobs.numpy() > EXPECTED_LOGPROB))
                row, token = found // logprobs.shape[1], found % logprobs.shape[1]
                row, token = row[token < self.tokens], token[token < self.tokens]  # A model may have spare embeddings.
                expected.append((firsts[rows][row], token, logprobs[row, token]))
                sums += (kinds[:, rows] @ logprobs.exp_())[:, : self.tokens]
        names = "expected_first", "expected_second", "expected_logprob"
        columns = dict(zip(names, map(torch.cat, zip(*expected, strict=True)), strict=bool(expected)))
        return {"logprob": logprob, "sums": sums[None]} | columns


class Activations:
    """Runs pairs through layer 0's attention only.

    A second token's attention to the context and to itself does not depend on the first token, so it is worked out
    once. The first token then takes a share of each head's attention, and the rest is scaled down to match.
    """

    def __init__(self, transformer: Transformer, context: list[int], vocab: int) -> None:
        self.transformer, self.block = transformer, transformer.blocks[0]
        memory = transformer.read(context)[0]
        self.first_position, self.position = transformer.positions[len(context) : len(context) + 2]
        self.mlp_in = folded(self.block.second_norm, self.block.mlp_in)

        embeddings = transformer.embeddings[:vocab]

        def as_second(rows: slice) -> Columns:
            query, key, value = self.block.project(embeddings[rows] + self.position)
            mixed, scores = attend(query, (key[:, None], value[:, None]), memory)
            return {"query": query, "mixed": mixed, "log_attention": scores.logsumexp(2)}

        self.query, self.mixed, self.log_attention = in_pieces(as_second, vocab, transformer.device).values()

    def of(self, first: Tensor, second: Tensor, neurons: list[int]) -> Tensor:
        """[pair, neuron], before the nonlinearity."""
        device = self.transformer.device
        reader = Linear(self.mlp_in.weight[:, neurons].to(device), self.mlp_in.bias[neurons].to(device))
        tokens, places = first.to(device).unique(return_inverse=True)
        _, keys, values = self.block.project(self.transformer.embeddings[tokens] + self.first_position)
        second = second.to(device)

        def some(rows: slice) -> Columns:
            key, value = (each.index_select(0, places[rows]) for each in (keys, values))
            return {"activation": reader(self.normalised(key, value, second[rows])).cpu()}

        return in_pieces(some, len(first), device)["activation"]

    def normalised(self, keys: Tensor, values: Tensor, second: Tensor) -> Tensor:
        scores = keys.mul_(self.query.index_select(0, second)).sum(2)
        share = (scores - self.log_attention[second]).sigmoid()
        mixed = self.mixed.index_select(0, second).lerp_(values, share[..., None])
        residual = self.block.output(mixed.flatten(1))
        residual.add_(self.transformer.embeddings.index_select(0, second)).add_(self.position)
        return torch.layer_norm(residual, self.position.shape, eps=self.block.second_norm.eps)
