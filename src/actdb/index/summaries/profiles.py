"""The table unit_profiles: each unit's range and floor."""

from typing import Any

import numpy as np
import pyarrow as pa

from actdb.index.connection import STORE, Connection
from actdb.index.summaries.bands import Inputs, bands

Columns = dict[str, np.ndarray]


def layer_profiles(connection: Connection, layer: dict[str, Any], inputs: Inputs) -> pa.Table:
    return pa.table(with_floors(ranges(connection, layer, inputs), layer["feeds_relu"]))


def ranges(connection: Connection, layer: dict[str, Any], inputs: Inputs) -> Columns:
    def describe(maxima: np.ndarray, minima: np.ndarray) -> Columns:
        bottom = minima.min(axis=1)
        columns = {"inputs": np.full(len(maxima), maxima.shape[1]), "top": maxima.max(axis=1), "bottom": bottom}
        for pole, values in (("max", maxima), ("min", minima)):
            columns[f"mean_{pole}"] = values.mean(axis=1, dtype=np.float64)
            columns[f"spread_{pole}"] = values.std(axis=1, dtype=np.float64) * (np.ptp(values, axis=1) > 0)
        return columns | {
            "above_zero": (maxima > 0).mean(axis=1),
            "above_bottom": (maxima > bottom[:, None]).mean(axis=1),
            "rests_at_bottom": rests_at(bottom, maxima, inputs.contents),
            "is_one_value": (maxima == minima).all(axis=1),
        }

    described = [describe(*band) for band in bands(connection, layer, inputs.keys, "max_value", "min_value")]
    return {name: np.concatenate([band[name] for band in described]) for name in described[0]}


def rests_at(bottoms: np.ndarray, maxima: np.ndarray, contents: np.ndarray) -> np.ndarray:
    """Whether each unit stays at its lowest value throughout two inputs that are not copies of each other."""
    rests = np.zeros(len(bottoms), bool)
    is_flat = maxima == bottoms[:, None]
    for unit in np.flatnonzero(is_flat.sum(axis=1) > 1):
        resting = contents[is_flat[unit]]
        rests[unit] = (resting != resting[0]).any()
    return rests


def with_floors(columns: Columns, feeds_relu: bool) -> Columns:
    """A floor is told from the values, so it is found whatever made it: a ReLU, a clamp, or a norm after either.

    A unit's lowest value is its floor if it is exactly 0, or if the unit rests there. A layer in which nothing ever
    varies shows no floor, and nor does one that is about to get its ReLU, where a unit may rest at its bias.
    """
    rests, is_one_value, above_bottom, above_zero = map(
        columns.pop, ("rests_at_bottom", "is_one_value", "above_bottom", "above_zero")
    )
    has_floor = (columns["bottom"] == 0) | (rests & bool(not feeds_relu and above_bottom[rests].any()))
    return columns | {
        "floor_value": np.ma.array(columns["bottom"], mask=~has_floor),
        "has_low_pole": ~has_floor | is_one_value,
        "firing_share": np.where(has_floor, above_bottom, above_zero),
    }


def extended_profiles(connection: Connection, layer: dict[str, Any], added: Inputs) -> pa.Table | None:
    """The stored profiles with some more inputs, from those alone. None if they could move, make or remove a floor."""
    held = f"SELECT * EXCLUDE (layer_id, channel, last_key, stamp) FROM {STORE}.unit_profiles WHERE layer_id = ?"
    stored = connection.execute(f"{held} ORDER BY channel", [layer["layer_id"]]).fetchnumpy()
    old, new = {name: np.asarray(column) for name, column in stored.items()}, ranges(connection, layer, added)
    has_floor = ~np.ma.getmaskarray(stored["floor_value"])
    keeps_floor = (new["bottom"] >= old["bottom"]) & (~old["has_low_pole"] | new["is_one_value"])
    may_rest = (new["bottom"] <= old["bottom"]) & ((new["bottom"] == 0) | (new["above_bottom"] < 1))
    if not np.where(has_floor, keeps_floor, ~may_rest & (old["spread_max"] > 0)).all():
        return None

    share = new["inputs"] / (old["inputs"] + new["inputs"])
    firing = np.where(has_floor, np.where(new["bottom"] > old["bottom"], 1, new["above_bottom"]), new["above_zero"])
    merged = {
        "inputs": old["inputs"] + new["inputs"],
        "top": np.maximum(old["top"], new["top"]),
        "bottom": np.minimum(old["bottom"], new["bottom"]),
        "firing_share": (1 - share) * np.round(old["firing_share"] * old["inputs"]) / old["inputs"] + share * firing,
    }
    for mean, spread in (("mean_max", "spread_max"), ("mean_min", "spread_min")):
        step = new[mean] - old[mean]
        merged[mean] = old[mean] + share * step
        merged[spread] = np.sqrt((1 - share) * (old[spread] ** 2 + share * step**2) + share * new[spread] ** 2)
    return pa.table({**stored, **merged})
