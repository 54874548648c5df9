"""Each unit's AUROC for every category at once, as the saved query unit_categories gives it for one unit."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from actdb.index.connection import STORE, Connection

MIN_INPUTS = 10  # With a category and without it. The saved queries have the same default.
BEST_CATEGORIES = 3

POOL_INPUTS = f"""
SELECT p.pool_id, t.input_key
FROM {STORE}.pool_checklists p JOIN {STORE}.input_labels t USING (dataset_id, checklist_id)
WHERE dataset_id = ? ORDER BY ALL
"""
CATEGORIES = f"""
SELECT row_number() OVER (ORDER BY category) - 1 AS number, * FROM {STORE}.category_pools WHERE dataset_id = $1
"""
CATEGORY_INPUTS = f"""
SELECT c.number, t.input_key
FROM (SELECT input_key, unnest(category_keys) AS category_key FROM {STORE}.input_labels WHERE dataset_id = $1) t
JOIN ({CATEGORIES}) c USING (category_key) ORDER BY ALL
"""


@dataclass(frozen=True)
class Pool:
    """Inputs that were all checked for some categories."""

    inputs: np.ndarray  # Places among the layer's inputs.
    categories: list[int]
    members: np.ndarray  # Places in `inputs` of those with the first category, then those with the second...
    starts: np.ndarray  # Where each category's members start.

    def sums(self, values: np.ndarray) -> np.ndarray:
        """Units by categories, from units by the pool's inputs: the sum over each category's members."""
        return np.add.reduceat(values.take(self.members, axis=1), self.starts, axis=1, dtype=np.int64)


class Labels:
    """What is known of a layer's inputs, for the categories that have enough of them. Categories are in name order."""

    def __init__(self, connection: Connection, dataset_id: int, input_keys: np.ndarray) -> None:
        listed = f"SELECT number, category, supercategory, pool_id FROM ({CATEGORIES}) ORDER BY number"
        rows = connection.execute(listed, [dataset_id]).fetchall()
        checked = grouped_places(connection, POOL_INPUTS, dataset_id, input_keys)
        present = grouped_places(connection, CATEGORY_INPUTS, dataset_id, input_keys)
        rows = [
            row
            for row in rows
            if MIN_INPUTS <= len(present.get(row[0], ())) <= len(checked.get(row[3], ())) - MIN_INPUTS
        ]
        self.names = [name for _, name, _, _ in rows]
        self.inputs = [present[number] for number, *_ in rows]
        kinds = [f"in {supercategory}" if supercategory else f"just {name}" for _, name, supercategory, _ in rows]
        self.kinds = np.unique(kinds, return_inverse=True)[1]
        pooled: dict[int, list[int]] = {}
        for place, (*_, pool_id) in enumerate(rows):
            pooled.setdefault(pool_id, []).append(place)
        self.pools = [self.pool(checked[pool_id], categories) for pool_id, categories in pooled.items()]

    def pool(self, inputs: np.ndarray, categories: list[int]) -> Pool:
        members = [np.searchsorted(inputs, self.inputs[category]) for category in categories]
        return Pool(inputs, categories, np.concatenate(members), np.cumsum([0, *map(len, members[:-1])]))

    def aurocs(self, strengths: np.ndarray) -> np.ndarray:
        """Units by categories, from units by inputs. An infinite strength sets that input aside for that unit.

        A category left with too few inputs gets -1.
        """
        result = np.empty((len(strengths), len(self.names)))
        for pool in self.pools:
            values = strengths.take(pool.inputs, axis=1)
            counts = values != np.inf
            if counts.all():
                counts = counts[:1]  # One row then serves every unit.
            having = pool.sums(counts)
            lacking = np.count_nonzero(counts, axis=1, keepdims=True) - having
            doubled_wins = pool.sums(doubled_ranks(values) * counts) - having * (having - 1)
            enough = np.minimum(having, lacking) >= MIN_INPUTS
            result[:, pool.categories] = np.where(enough, doubled_wins / np.maximum(2 * having * lacking, 1), -1)
        return result

    def preferences(self, maxima: np.ndarray, minima: np.ndarray) -> dict[str, Any]:
        """The columns of unit_profiles that are about labels."""
        if not self.names:
            return {"best_categories": [[] for _ in maxima]}
        aurocs = self.aurocs(maxima)
        best = np.argsort(-aurocs, axis=1, kind="stable")[:, :BEST_CATEGORIES]
        others = maxima.copy()
        for unit, category in enumerate(best[:, 0]):
            others[unit, self.inputs[category]] = np.inf
        second = np.where(self.kinds == self.kinds[best[:, :1]], -1, self.aurocs(others))
        # Where every input ties, no category is the best, and the first by name must not pass for it.
        varies, min_varies = (np.ptp(values, axis=1, keepdims=True) > 0 for values in (maxima, minima))
        second_names, second_aurocs = self.winners(np.where(varies, second, -1))
        min_names, min_aurocs = self.winners(np.where(min_varies, self.aurocs(-minima), -1))
        return {
            "best_categories": [
                [self.names[n] for n in row[: len(row) * ok]] for row, [ok] in zip(best, varies, strict=True)
            ],
            "selectivity": np.ma.array(aurocs.max(axis=1), mask=~varies[:, 0]),
            "second_category": second_names,
            "mixed_selectivity": np.minimum(second_aurocs, aurocs.max(axis=1)),
            "min_category": min_names,
            "min_selectivity": min_aurocs,
        }

    def winners(self, aurocs: np.ndarray) -> tuple[list[str | None], np.ndarray]:
        highest = aurocs.max(axis=1)
        names = [self.names[n] if auroc >= 0 else None for n, auroc in zip(aurocs.argmax(axis=1), highest, strict=True)]
        return names, np.ma.masked_less(highest, 0)


def grouped_places(connection: Connection, sql: str, dataset_id: int, input_keys: np.ndarray) -> dict[int, np.ndarray]:
    """From sorted pairs of an id and an input, each id's places in `input_keys`."""
    ids, keys = connection.execute(sql, [dataset_id]).fetchnumpy().values()
    held = np.isin(keys, input_keys)
    distinct, starts = np.unique(np.asarray(ids)[held], return_index=True)
    places = np.split(np.searchsorted(input_keys, np.asarray(keys)[held]), starts[1:])
    return dict(zip(distinct.tolist(), places, strict=False))


def doubled_ranks(values: np.ndarray) -> np.ndarray:
    """Twice each value's rank in its row, from 0, so that ties can share the mean of theirs as a whole number."""
    units, inputs = values.shape
    order = values.argsort(axis=1)
    order += np.arange(units)[:, None] * inputs
    ascending = values.take(order)
    ranks = np.tile(np.arange(0, 2 * inputs, 2, dtype=np.int32), units)
    is_tied = np.zeros(values.shape, bool)
    is_tied[:, 1:] = ascending[:, 1:] == ascending[:, :-1]
    later = np.flatnonzero(is_tied)  # Each of a run of equal values but its first.
    if len(later):
        starts = np.flatnonzero(np.diff(later, prepend=-2) > 1)
        lengths = np.diff(starts, append=len(later))
        first = later[starts] - 1
        ranks[first] += lengths
        ranks[later] = np.repeat(ranks[first], lengths)
    result = np.empty_like(ranks)
    result[order.ravel()] = ranks
    return result.reshape(values.shape)
