"""All the work of a bigram run that a GPU can do."""

from functools import cached_property

import torch
from torch import Tensor

from actdb.ingest.bigrams.candidates import PairFilter
from actdb.ingest.bigrams.completion import Completer
from actdb.ingest.bigrams.confirmation import Activations, Expectations
from actdb.ingest.bigrams.model import LanguageModel
from actdb.ingest.bigrams.names import SECOND_CONTEXT
from actdb.ingest.bigrams.pieces import in_pieces
from actdb.ingest.bigrams.transformer import Transformer
from actdb.ingest.devices import is_close

DEVICE_TOLERANCE = 1e-4
# Rounding may take a pair across the cut, or settle a near tie of tokens either way.
NOT_COMPARED = ("expected_", "rest", "ending")

Found = dict[str, Tensor]


class Passes:
    """Each method takes and gives tensors on the CPU. Calling this with a method's name calls that method."""

    def __init__(self, model: LanguageModel, context: list[int], pair_filter: PairFilter, device: torch.device) -> None:
        self.model, self.context, self.filter, self.tokens = model, context, pair_filter, len(model.vocabulary)
        self.transformer = model.transformer if device.type == "cpu" else Transformer(model.bridge, device)

    def __call__(self, method: str, *arguments: object) -> Found:
        found: Found = getattr(self, method)(*arguments)
        return found

    @cached_property
    def activations(self) -> Activations:
        return Activations(self.transformer, self.context, self.tokens)

    @cached_property
    def expectations(self) -> list[Expectations]:
        contexts = self.context, self.model.context_ids(SECOND_CONTEXT)
        return [Expectations(self.transformer, context, self.tokens) for context in contexts]

    @cached_property
    def completer(self) -> Completer:
        return Completer(self.transformer, self.context, self.model.vocabulary)

    def filtered(self, firsts: range) -> Found:
        return vars(self.filter.candidates(firsts))

    def confirmed(self, firsts: range, kinds: Tensor, neurons: list[int]) -> Found:
        found = self.filtered(firsts)
        pairs = found["first"], found["second"]
        found |= self.expectations[0].examine(torch.tensor(firsts), kinds, *pairs)
        return found | {"activation": self.activations.of(*pairs, neurons)}

    def in_second_context(self, first: Tensor, second: Tensor) -> Found:
        return self.expectations[1].examine(first.unique(), torch.empty(0, 0), first, second)

    def completed(self, first: Tensor, second: Tensor, floor: float) -> Found:
        complete = self.completer.complete
        return in_pieces(lambda rows: complete(first[rows], second[rows], floor), len(first), self.transformer.device)

    def activated(self, first: Tensor, second: Tensor) -> Found:
        return {"activation": self.activations.of(first, second, list(range(len(self.model.layer_zero.neuron_bias))))}


def agree(found: Found, right: Found) -> bool:
    compared = (name for name in right if not name.startswith(NOT_COMPARED))
    return all(is_close(found[name].numpy(), right[name].numpy(), DEVICE_TOLERANCE) for name in compared)
