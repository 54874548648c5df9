"""From the pairs that a model expects to the names that it knows, and the neurons that single those out."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from actdb.ingest.bigrams.phrases import shuffled
from actdb.ingest.bigrams.tables import table
from actdb.ingest.models.tokens import token_text
from actdb.queries.catalog import built_in_queries

# Many names follow an article, and are rare after the run's own context.
SECOND_CONTEXT = "Yesterday, according to the"
# A pair that is further than this below min_familiarity in the first context is not tried in the second. Those that it
# would rescue are often plain nouns, such as ' Local Politics'.
SECOND_CONTEXT_GAIN = 2.5
WORD = re.compile(rb" [A-Z][a-z]+")


@dataclass(frozen=True)
class Pairs:
    first: Tensor
    second: Tensor
    logprob: Tensor

    def __getitem__(self, chosen: Tensor | slice) -> Pairs:
        return Pairs(self.first[chosen], self.second[chosen], self.logprob[chosen])

    def __len__(self) -> int:
        return len(self.first)


def are_capitalised(vocabulary: list[bytes]) -> Tensor:
    return torch.tensor([raw[:1] == b" " and raw.decode(errors="replace")[1:2].isupper() for raw in vocabulary])


def first_token_kinds(vocabulary: list[bytes]) -> Tensor:
    """[kind, token]: what a usual probability is the mean over, after a capitalised token and after any other."""
    return torch.stack([torch.tensor([bool(WORD.fullmatch(raw)) for raw in vocabulary]), ~are_capitalised(vocabulary)])


def default_limits() -> dict[str, float]:
    """The thresholds of known_names, whose list this ingest completes."""
    [query] = [query for query in built_in_queries() if query.name == "known_names"]
    return {each.name: float(each.default or "") for each in query.parameters if each.type == "DOUBLE"}


def name_tables(
    vocabulary: list[bytes],
    expected: Pairs,
    usual: Tensor,
    starts: Tensor,
    terms: dict[str, Tensor],
    ask: Callable[..., dict[str, Tensor]],
) -> dict[str, bytes]:
    """`usual` is [kind, token] and `starts` [context, token], both logs.

    `terms` are further columns of token_priors, and `ask` calls a method of `Passes`.
    """
    limits, is_capitalised = default_limits(), are_capitalised(vocabulary)
    pairs = capitalised = expected[is_capitalised[expected.first] & is_capitalised[expected.second]]
    pairs = pairs[(pairs.logprob - usual[0, pairs.second] > limits["min_lift"]) & (pairs.first != pairs.second)]
    inside = inside_shares(pairs, starts[0])
    alone = starts[0, pairs.first] + pairs.logprob - math.log(2)
    tried = (alone > limits["min_familiarity"] - SECOND_CONTEXT_GAIN) & (inside[pairs.first] < limits["max_inside"])
    pairs, alone = pairs[tried], alone[tried]

    priors = {"start_logprob": starts[0], "usual_after_capital": usual[0], "usual_after_other": usual[1]}
    priors |= {"token_id": torch.arange(len(vocabulary)), "is_capitalised": is_capitalised, "inside_share": inside}
    tables = {"token_priors": table(**priors, **terms)}
    if not pairs:
        return tables
    elsewhere = ask("in_second_context", pairs.first, pairs.second)["logprob"]
    familiarity = alone.logaddexp(starts[1, pairs.first] + elsewhere - math.log(2))
    is_familiar = familiarity > limits["min_familiarity"]
    tables["familiar_pairs"] = table(first_id=pairs.first, second_id=pairs.second, familiarity=familiarity)
    if not (pairs := pairs[is_familiar]):
        return tables
    completed = ask("completed", pairs.first, pairs.second, limits["min_ending"])
    rest = [
        token_text(b"".join(vocabulary[token] for token in row if token >= 0)) for row in completed["rest"].tolist()
    ]
    tables["name_endings"] = table(first_id=pairs.first, second_id=pairs.second, rest=rest, ending=completed["ending"])

    names = pairs[completed["ending"] > limits["min_ending"]]
    if others := shuffled(listed(names), taken=listed(capitalised)):
        sides = (names.first, names.second), torch.tensor(others).T
        tables["name_neurons"] = separation(*(ask("activated", *side)["activation"] for side in sides))
    return tables


def listed(pairs: Pairs) -> list[tuple[int, int]]:
    return list(zip(pairs.first.tolist(), pairs.second.tolist(), strict=True))


def inside_shares(pairs: Pairs, start: Tensor) -> Tensor:
    """For each token: of the times that it is the first or the second word of a name, the share that it is second."""
    as_second = torch.zeros(len(start)).index_add_(0, pairs.second, (start[pairs.first] + pairs.logprob).exp())
    return (as_second / (as_second + start.exp())).nan_to_num(0)


def separation(on_names: Tensor, on_shuffled: Tensor) -> bytes:
    """Each is [pair, neuron]."""
    names, others = (side.T.contiguous().numpy() for side in (on_names, on_shuffled))
    names.sort(axis=1)
    others.sort(axis=1)
    beaten = [
        (np.searchsorted(rivals, values, "left") + np.searchsorted(rivals, values, "right")).mean() / 2
        for values, rivals in zip(names, others, strict=True)
    ]
    return table(
        neuron=range(len(names)),
        names=[len(on_names)] * len(names),
        shuffled=[len(on_shuffled)] * len(names),
        mean_names=names.mean(axis=1, dtype=np.float64),
        mean_shuffled=others.mean(axis=1, dtype=np.float64),
        auroc=np.array(beaten) / len(on_shuffled),
    )
