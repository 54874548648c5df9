"""Splitting a unit's top inputs into facets: groups whose attributions differ by more than chance would give.

A group is cut in two by k-means. The cut stands only if it is cleaner than nearly every cut of a single cloud of points
with the same spread in every direction, and each half is then tried in turn.
"""

import numpy as np
import pyarrow as pa

MOST_INPUTS = 100
FEWEST_IN_FACET = 8
CLOUDS = 200
CHANCE = 0.99  # The quantile of the clouds' silhouettes that counts as chance.
MARGIN = 1.2  # A real single group is lumpier than a normal cloud, so a cut must beat chance by this factor.
LEAST_SILHOUETTE = 0.15  # Below this, two groups overlap too much to be called two meanings.
MOST_ALIKE = 0.7  # The cosine of two groups' means, above which they are fed by much the same inputs.
STEPS = 20


def facets_table(keys: np.ndarray, vectors: np.ndarray) -> pa.Table:
    """The inputs come strongest first, and facets are numbered from 1 in the order of their strongest."""
    points = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    groups = sorted(split(points, np.arange(len(keys))), key=lambda group: group[0][0]) if len(keys) else []
    rows = [
        {"input_key": int(keys[place]), "facet": facet, "silhouette": own, "chance_silhouette": chance}
        for facet, (places, own, chance) in enumerate(groups, 1)
        for place in places
    ]
    types = {
        "input_key": pa.int32(),
        "facet": pa.int32(),
        "silhouette": pa.float32(),
        "chance_silhouette": pa.float32(),
    }
    return pa.Table.from_pylist(rows, pa.schema(types))


def split(points: np.ndarray, places: np.ndarray) -> list[tuple[np.ndarray, float | None, float | None]]:
    """Each facet's places, with the silhouette of the cut that made it and the one that chance gives."""
    if len(places) < 2 * FEWEST_IN_FACET:
        return [(places, None, None)]
    left, spreads, _ = np.linalg.svd(points[places] - points[places].mean(0), full_matrices=False)
    if spreads[0] < 1e-4:
        return [(places, None, None)]
    [sides], [own] = cut((left * spreads)[None])
    clouds = np.random.default_rng(0).normal(size=(CLOUDS, *left.shape)) * spreads
    chance = float(np.quantile(cut(clouds)[1], CHANCE))
    if own <= max(MARGIN * chance, LEAST_SILHOUETTE) or not are_distinct(points[places[sides]], points[places[~sides]]):
        return [(places, float(own), chance)]
    halves = [split(points, places[side]) for side in (sides, ~sides)]
    return [group for half in halves for group in (half if half[1:] else [(half[0][0], float(own), chance)])]


def are_distinct(one: np.ndarray, other: np.ndarray) -> bool:
    first, second = one.sum(0), other.sum(0)
    is_alike = first @ second > MOST_ALIKE * np.linalg.norm(first) * np.linalg.norm(second)
    return min(len(one), len(other)) >= FEWEST_IN_FACET and not is_alike


def cut(clouds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Two-means on each of (clouds, points, axes), widest axis first. Gives each point's side and each silhouette."""
    products = clouds @ clouds.mT
    squares = np.diagonal(products, axis1=1, axis2=2)
    sides = clouds[..., 0] > clouds[..., 0].mean(1, keepdims=True)
    for _ in range(STEPS):
        members = np.stack([~sides, sides], 2).astype(float)
        weights = members / members.sum(1, keepdims=True).clip(1)
        towards = products @ weights
        sides = ((weights * towards).sum(1, keepdims=True) - 2 * towards).argmin(2).astype(bool)
    distances = np.sqrt((squares[:, :, None] + squares[:, None] - 2 * products).clip(0))
    same = sides[:, :, None] == sides[:, None]
    within = (distances * same).sum(2) / (same.sum(2) - 1).clip(1)
    across = (distances * ~same).sum(2) / (~same).sum(2).clip(1)
    return sides, ((across - within) / np.maximum(across, within).clip(1e-12)).mean(1)
