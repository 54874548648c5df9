"""What can be said of layers from weights and a small sample: how an SAE fits, and where each unit points."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor
from torch.nn.functional import normalize

from actdb.index.bases import LayerFacts
from actdb.ingest.bases.basis import Basis
from actdb.ingest.bases.fit import measure
from actdb.ingest.models.products import Products, shared_out

KEPT = 10  # Neighbours of each unit in each layer, and outputs at each end.
MOST_SCORES = 12_000_000  # Held at once by each core.


class Directions(NamedTuple):
    """A row for each unit, in the space of some layer's channels. No rows means those channels themselves."""

    space: str
    rows: Tensor | None = None


def basis_facts(
    bases: Sequence[Basis], held: Collection[str], sample: Mapping[str, Tensor], allow_poor_fit: bool
) -> LayerFacts:
    """One that the scan holds already has passed, or has been let pass."""
    facts = LayerFacts([basis.row() for basis in bases], {basis.name: list(basis.unit_names) for basis in bases})
    for basis in bases:
        if basis.name not in held and (explained := measure(basis, sample, allow_poor_fit)) is not None:
            facts.variance_explained[basis.name] = explained
    return facts


def nearest_table(own: Directions, other: Directions, is_same: bool) -> pa.Table | None:
    """None where there is nothing to tell, since channels are all at right angles to each other."""
    if own.rows is None and other.rows is None:
        return None
    width = next(rows.shape[1] for rows in (own.rows, other.rows) if rows is not None)
    these, those = (torch.eye(width) if rows is None else normalize(rows.float()) for rows in (own.rows, other.rows))
    if these.shape[1] != those.shape[1] or len(those) == is_same:
        return None
    cosines, channels = best_products(these, those, both_ends=False, skips_own=is_same)
    return unit_rows(other_channel=channels, cosine=cosines.clamp(-1, 1))


def logits_table(directions: Tensor, readout: Tensor) -> pa.Table:
    """`readout` has a row for each output, whose product with a direction is what that adds to the output."""
    logits, outputs = best_products(directions.float(), readout, both_ends=True, skips_own=False)
    return unit_rows(output_id=outputs, logit=logits)


def best_products(these: Tensor, those: Tensor, both_ends: bool, skips_own: bool) -> tuple[Tensor, Tensor]:
    """The highest products of each of these with those, then perhaps the lowest, and which rows of those gave them."""
    products, matrix = Products(), torch.nn.Parameter(those, requires_grad=False)
    kept, size = min(KEPT, (len(those) - skips_own) // (1 + both_ends)), max(1, MOST_SCORES // len(those))

    def best(first: int) -> tuple[Tensor, Tensor]:
        rows = these[first : first + size].detach()
        scores = products(rows, matrix, None, True)
        scores = rows @ those.T if scores is None else scores
        if skips_own:
            scores.diagonal(first).fill_(-torch.inf)
        ends = [scores.topk(kept, largest=largest) for largest in (True, False)[: 1 + both_ends]]
        return torch.cat([end.values for end in ends], 1), torch.cat([end.indices for end in ends], 1)

    values, places = zip(*shared_out(best, range(0, len(these), size)), strict=True)
    return torch.cat(values), torch.cat(places).int()


def unit_rows(**columns: Tensor) -> pa.Table:
    units, each = next(iter(columns.values())).shape
    flat = {name: values.flatten().numpy() for name, values in columns.items()}
    return pa.table({"channel": np.repeat(np.arange(units, dtype=np.int32), each)} | flat)


def add_nearest(facts: LayerFacts, directions: Mapping[str, Directions], pairs: Iterable[tuple[str, str]]) -> None:
    for one, other in sorted(pairs):
        are_known = {one, other} <= directions.keys()
        if are_known and (table := nearest_table(directions[one], directions[other], one == other)) is not None:
            facts.nearest[one, other] = table
