"""The layout of a scan's Parquet parts, and reading them back in the order that the index stores.

A part has a table of its pictures, and a table for each layer with a row for each channel and picture, channel by
channel. That lets many parts be interleaved by slicing, with no sort and a band of channels in memory at a time.
"""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

BAND_ROWS = 1_600_000  # In memory at once. With 16 channels to a band, one unit's rows lie together for 100,000 images.
SLAB_PARTS = 200  # Each is an open file.
ROW_GROUP = 122_880  # DuckDB's. Its threads store batches of any other size as part-filled groups, a tenth larger.

PartFiles = Mapping[str, Path]

PICTURES = pa.schema(
    [(name, pa.string()) for name in ("file_name", "stamp", "problem", "sha256")]
    + [(name, pa.int32()) for name in ("width", "height", "orientation")]
    + [(name, pa.float64()) for name in ("view_x", "view_y", "view_width", "view_height")]
    + [("preview", pa.binary())]
)
ACTIVATIONS = pa.schema(
    [(name, pa.int32()) for name in ("layer_id", "channel", "image_key")]
    + [(f"{name}_value", pa.float32()) for name in ("max", "min", "mean")]
    + [(name, pa.int16()) for name in ("max_row", "max_col", "min_row", "min_col")]
)


def band_channels(channels: int) -> int:
    """A wide layer has wider bands, since an open part keeps a description of each one in memory."""
    return max(16, channels // 128)


def layer_table_name(layer: str) -> str:
    return f"layer {layer}"


def about_scan(part: PartFiles) -> dict[str, Any]:
    """The preprocessing, layers, runtime and versions that made a part."""
    return dict(json.loads(pq.read_schema(part["pictures"]).metadata[b"about"]))


def read_pictures(part: PartFiles, columns: Sequence[str]) -> pa.Table:
    with pq.ParquetFile(part["pictures"]) as file:
        return file.read(list(columns)).replace_schema_metadata(None)


def activation_batches(
    files: Sequence[Path], keys: Sequence[np.ndarray], layer_id: int, channels: int
) -> Iterator[pa.RecordBatch]:
    """One layer's rows. `keys` gives the image_key of each picture in each file, or 0 to leave the picture out."""
    start = 0
    while start < len(files):
        sizes = np.cumsum([len(part_keys) for part_keys in keys[start : start + SLAB_PARTS]])
        end = start + max(1, int((sizes <= BAND_ROWS // band_channels(channels)).sum()))
        yield from in_row_groups(slab_batches(files[start:end], keys[start:end], layer_id, channels))
        start = end


def in_row_groups(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    waiting = ACTIVATIONS.empty_table()
    for batch in batches:
        waiting = pa.Table.from_batches([*waiting.to_batches(), batch])
        while len(waiting) >= ROW_GROUP:
            yield from waiting[:ROW_GROUP].combine_chunks().to_batches()
            waiting = waiting[ROW_GROUP:]
    yield from waiting.combine_chunks().to_batches()


def slab_batches(
    files: Sequence[Path], keys: Sequence[np.ndarray], layer_id: int, channels: int
) -> Iterator[pa.RecordBatch]:
    all_keys = np.concatenate(keys)
    order = np.argsort(all_keys)[np.count_nonzero(all_keys == 0) :]
    if not len(order):
        return
    with ExitStack() as stack:
        readers = [stack.enter_context(pq.ParquetFile(file)) for file in files]
        for band, first in enumerate(range(0, channels, band_channels(channels))):
            numbers = np.arange(first, min(first + band_channels(channels), channels), dtype=np.int32)
            tables = [reader.read_row_group(band, use_threads=False) for reader in readers]
            columns = {
                "layer_id": np.full(len(numbers) * len(order), layer_id, np.int32),
                "channel": np.repeat(numbers, len(order)),
                "image_key": np.tile(all_keys[order], len(numbers)),
            }
            for name in tables[0].column_names:
                by_channel = np.hstack([table[name].to_numpy().reshape(len(numbers), -1) for table in tables])
                columns[name] = by_channel.take(order, axis=1).ravel()
            yield pa.RecordBatch.from_pydict(columns, ACTIVATIONS)
