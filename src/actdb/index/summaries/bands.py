"""A layer's values as arrays of channels by inputs, a band of channels at a time, so memory does not grow with it."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from actdb.index.connection import STORE, Connection

BAND_VALUES = 1_100_000


class Inputs(NamedTuple):
    """Some inputs of a layer, in order of key. `contents` is equal for copies of one input."""

    keys: np.ndarray
    positions: np.ndarray
    contents: np.ndarray


def inputs_of(connection: Connection, layer_id: int, after: int = 0, up_to: int | None = None) -> Inputs:
    found = connection.execute(
        f"""SELECT input_key, h.positions, hash(i.sha256)
        FROM {STORE}.layer_inputs h JOIN {STORE}.inputs i USING (input_key)
        WHERE h.layer_id = ? AND input_key > ? AND coalesce(input_key <= ?, true) ORDER BY input_key""",
        [layer_id, after, up_to],
    )
    return Inputs(*map(np.asarray, found.fetchnumpy().values()))


def bands(connection: Connection, layer: dict[str, Any], keys: np.ndarray, *columns: str) -> Iterator[list[np.ndarray]]:
    """Those columns of the table peaks. They are 0 where a sparse layer has no row."""
    places = np.zeros(keys[-1] + 1, np.int32)
    places[keys] = np.arange(len(keys))
    height = max(1, BAND_VALUES // len(keys))
    for first in range(0, layer["channels"], height):
        stop = min(first + height, layer["channels"])
        table = connection.sql(
            f"""SELECT channel, input_key, {", ".join(columns)} FROM {STORE}.stored_peaks
            WHERE layer_id = {layer["layer_id"]:d} AND channel >= {first} AND channel < {stop}
                AND input_key BETWEEN {keys[0]} AND {keys[-1]}"""
        ).to_arrow_table()
        channel, key, *stored = (column.to_numpy() for column in table.columns)
        slots = (channel - first) * len(keys) + places[key]
        band = [np.zeros((stop - first, len(keys)), values.dtype) for values in stored]
        for whole, values in zip(band, stored, strict=True):
            whole.ravel()[slots] = values
        yield band
