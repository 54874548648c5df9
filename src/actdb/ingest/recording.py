"""What is kept of a layer in one input, and the table of a part that holds that for many."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from actdb.index.publish.layers import band_channels

LEVELS = 255  # A map's bytes run from the input's lowest value to its highest.


class Dense(NamedTuple):
    """`extremes` has a row for each channel, as `tap.extremes` gives it. `levels` is channels by positions.

    If `levels` has only some of the channels, `mapped` says which.
    """

    extremes: np.ndarray
    levels: np.ndarray | None = None
    mapped: np.ndarray | None = None

    def is_finite(self) -> bool:
        return bool(np.isfinite(self.extremes).all())  # One NaN or infinity anywhere shows in the mean.


class Sparse(NamedTuple):
    """The values that are not 0, with those of each channel in order of position."""

    channel: np.ndarray
    position: np.ndarray
    value: np.ndarray

    def is_finite(self) -> bool:
        return bool(np.isfinite(self.value).all())


Record = Dense | Sparse


def levels_of(maps: np.ndarray) -> np.ndarray:
    """A byte for each value. Positions are the last axis."""
    above = maps - maps.min(-1, keepdims=True)
    span = above.max(-1, keepdims=True)
    return np.ascontiguousarray(np.rint(above / np.where(span > 0, span, 1) * LEVELS), np.uint8)


def layer_table(layer: dict[str, Any], records: Sequence[Record | None]) -> bytes:
    """In the layout that index/publish/layers.py reads. There is a record for each place, or None if it was skipped."""
    if layer["storage"] == "nonzeros":
        table = sparse_rows({place: each for place, each in enumerate(records) if isinstance(each, Sparse)})
    else:
        table = dense_rows(layer, {place: each for place, each in enumerate(records) if isinstance(each, Dense)})
    firsts = range(0, layer["channels"], band_channels(layer["channels"]))
    edges = np.searchsorted(table["channel"].to_numpy(), [*firsts, layer["channels"]])
    sink, small = pa.BufferOutputStream(), ["channel", "place", "position", "max_position", "min_position"]
    with pq.ParquetWriter(sink, table.schema, compression="none", use_dictionary=small, write_statistics=False) as file:
        for start, stop in pairwise(edges):
            file.write_table(table[start:stop], row_group_size=max(stop - start, 1))
    return bytes(sink.getvalue())


def dense_rows(layer: dict[str, Any], records: dict[int, Dense]) -> pa.Table:
    channels = layer["channels"]
    extremes = np.array([each.extremes for each in records.values()], np.float32).reshape(-1, channels, 5)
    highest, lowest, mean, high_position, low_position = np.ascontiguousarray(extremes.T).reshape(5, -1)
    columns: dict[str, Any] = {
        "channel": np.repeat(np.arange(channels, dtype=np.int32), len(records)),
        "place": np.tile(np.array(list(records), np.int32), channels),
        "max_value": highest,
        "min_value": lowest,
        "mean_value": mean,
    }
    for name, position in (("max_position", high_position), ("min_position", low_position)):
        columns[name] = np.nan_to_num(position).astype(np.int32) * (layer["centres"] != "none")
    if "maps" in layer["storage"]:
        maps = [each.levels for each in records.values() if each.levels is not None]
        ends = np.cumsum([0, *np.tile([levels.shape[1] for levels in maps], channels)], dtype=np.int32)
        buffers = [None, pa.py_buffer(ends), pa.py_buffer(np.hstack(maps) if maps else b"")]
        columns["levels"] = pa.Array.from_buffers(pa.binary(), len(ends) - 1, buffers)
    return pa.table(columns)


def sparse_rows(records: dict[int, Sparse]) -> pa.Table:
    def joined(name: str, dtype: type) -> np.ndarray:
        return np.concatenate([np.empty(0, dtype), *(getattr(each, name) for each in records.values())], dtype=dtype)

    columns = {name: joined(name, np.int32) for name in ("channel", "position")} | {
        "value": joined("value", np.float32)
    }
    columns["place"] = np.repeat(np.array(list(records), np.int32), [len(each.value) for each in records.values()])
    return pa.table(columns).take(np.argsort(columns["channel"], kind="stable"))
