"""A layer's rows: how they lie in a scan's Parquet parts, and adding them in the order that the index stores.

A part has a table for each layer, whose rows name an input by its `place` in the part. They are in order of channel,
with a row group for each band of channels. So any number of parts are interleaved with one band in memory at a time.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from actdb.index.connection import STORE, Connection, scalar
from actdb.index.rows import insert_row, insert_table, new_ids

BAND_BYTES = 48_000_000  # In memory at once. One unit's peaks then lie together for about 100,000 inputs.
SLAB_PARTS = 200  # Each is an open file.
ROW_GROUP = 122_880  # DuckDB's. Its threads store batches of any other size as part-filled groups, a tenth larger.

PartFiles = Mapping[str, Path]

# Each of the store's tables, and the columns that a part gives it.
COLUMNS = {
    "peaks": ["max_value", "max_position", "min_value", "min_position", "mean_value"],
    "maps": ["levels"],
    "nonzeros": ["position", "value"],
}


def band_channels(channels: int) -> int:
    """A wide layer has wider bands, since an open part keeps a description of each one in memory."""
    return max(16, channels // 128)


def layer_table_name(layer: str) -> str:
    return f"layer {layer}"


def layer_inputs(connection: Connection, layer_id: int) -> np.ndarray:
    held = connection.execute(f"SELECT input_key FROM {STORE}.layer_inputs WHERE layer_id = ?", [layer_id])
    return np.asarray(held.fetchnumpy()["input_key"])


def add_layer(
    connection: Connection,
    scan_id: int,
    layer: dict[str, Any],
    parts: Sequence[PartFiles],
    keys: Sequence[np.ndarray],
    positions: np.ndarray | None = None,
) -> int:
    """Add the inputs that a layer lacks, and the layer itself if it is new. Returns its id.

    `keys` gives the input_key at each place of each part, or 0 for none. `positions` says how many each input has, for
    all the parts in turn. Without it, they fill the grid.
    """
    named = f"SELECT layer_id FROM {STORE}.layers WHERE scan_id = ? AND name = ?"
    layer_id: int | None = scalar(connection, named, [scan_id, layer["name"]])
    if layer_id is None:
        layer_id = new_ids(connection)
        insert_row(connection, "layers", layer | {"layer_id": layer_id, "scan_id": scan_id})
    every = np.concatenate(keys)
    every[np.isin(every, layer_inputs(connection, layer_id))] = 0
    order = np.argsort(every)[np.count_nonzero(every == 0) :]
    if not len(order):
        return layer_id
    sizes = np.full(len(every), layer["grid_rows"] * layer["grid_cols"]) if positions is None else positions
    held = {"layer_id": np.full(len(order), layer_id), "input_key": every[order], "positions": sizes[order]}
    insert_table(connection, "layer_inputs", pa.table(held))

    files = [part[layer_table_name(layer["name"])] for part in parts]
    lacking = np.split(every, np.cumsum(list(map(len, keys)))[:-1])
    stored = pq.read_schema(files[0])
    for table in layer["storage"].split(" and "):
        ids = [(name, pa.int32()) for name in ("layer_id", "channel", "input_key")]
        schema = pa.schema([*ids, *map(stored.field, COLUMNS[table])])
        rows = (band for slab in slabs(files) for band in interleaved(files[slab], lacking[slab], layer_id, schema))
        insert_table(connection, table, pa.RecordBatchReader.from_batches(schema, in_row_groups(rows, schema)))
    return layer_id


def slabs(files: Sequence[Path]) -> Iterator[slice]:
    """Runs of parts that can be interleaved together."""
    bands, start = pq.read_metadata(files[0]).num_row_groups, 0
    while start < len(files):
        sizes = np.cumsum([file.stat().st_size / bands for file in files[start : start + SLAB_PARTS]])
        stop = start + max(1, int((sizes <= BAND_BYTES).sum()))
        yield slice(start, stop)
        start = stop


def interleaved(
    files: Sequence[Path], keys: Sequence[np.ndarray], layer_id: int, schema: pa.Schema
) -> Iterator[pa.Table]:
    values = schema.names[3:]
    with ExitStack() as stack:
        readers = [stack.enter_context(pq.ParquetFile(file)) for file in files]
        for band in range(readers[0].num_row_groups):
            tables = [file.read_row_group(band, ["channel", "place", *values], use_threads=False) for file in readers]
            key = np.concatenate([its[table["place"].to_numpy()] for its, table in zip(keys, tables, strict=True)])
            rows = pa.concat_tables(tables)
            # The rows come in sorted runs, which a stable sort only has to merge.
            order = np.argsort(rows["channel"].to_numpy().astype(np.int64) << 32 | key, kind="stable")
            order = order[key[order] != 0]
            channel, *others = rows.select(["channel", *values]).take(order).columns
            yield pa.table([np.full(len(order), layer_id, np.int32), channel, key[order], *others], schema=schema)


def in_row_groups(tables: Iterator[pa.Table], schema: pa.Schema) -> Iterator[pa.RecordBatch]:
    waiting = schema.empty_table()
    for table in tables:
        waiting = pa.concat_tables([waiting, table])
        while len(waiting) >= ROW_GROUP:
            yield from waiting[:ROW_GROUP].combine_chunks().to_batches()
            waiting = waiting[ROW_GROUP:]
    yield from waiting.combine_chunks().to_batches()
