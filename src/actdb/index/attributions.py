"""Attributions in the store: what a unit still lacks, and adding it."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from actdb.index.connection import STORE, Connection, scalar
from actdb.index.resolver import Unit
from actdb.index.rows import insert_row, insert_table

POLES = ("max", "min")
ROWS = pa.schema(
    [
        ("layer_id", pa.int32()),
        ("channel", pa.int32()),
        ("is_max", pa.bool_()),
        ("input_key", pa.int32()),
        ("source_channel", pa.int16()),
        ("contribution", pa.float32()),
    ]
)


class Peaks(NamedTuple):
    """A unit's stored extremes in one image. Each pole is a row, a column and a value."""

    input_key: int
    sha256: str
    is_attributed: bool
    poles: tuple[tuple[int, int, float], ...]


def stored_peaks(connection: Connection, unit: Unit) -> dict[str, Peaks]:
    """By file name."""
    rows = connection.execute(
        f"""SELECT i.file_name, input_key, i.sha256,
            input_key IN (SELECT input_key FROM {STORE}.attributed_inputs WHERE layer_id = $1 AND channel = $2),
            a.max_position // l.grid_cols, a.max_position % l.grid_cols, a.max_value,
            a.min_position // l.grid_cols, a.min_position % l.grid_cols, a.min_value
        FROM {STORE}.peaks a JOIN {STORE}.layers l USING (layer_id) JOIN {STORE}.image_details i USING (input_key)
        WHERE a.layer_id = $1 AND a.channel = $2""",
        [unit.layer_id, unit.channel],
    )
    return {row[0]: Peaks(row[1], row[2], row[3], (row[4:7], row[7:])) for row in rows.fetchall()}


def publish_unit(
    connection: Connection, unit: Unit, about: Mapping[str, Any], files: Sequence[Path], wanted: Mapping[str, int]
) -> int:
    """Add the images that `wanted` gives keys for, and return how many there were.

    Each file has a row for each picture: its file_name, and for each pole a list with every source channel's share.
    """
    ids = {"layer_id": unit.layer_id, "channel": unit.channel}
    names = (pq.read_table(file, columns=["file_name"])["file_name"].to_pylist() for file in files)
    keys = [np.array([wanted.get(name, 0) for name in part], np.int32) for part in names]
    added = np.concatenate([part[part != 0] for part in keys])
    if not len(added):
        return 0
    known = f"SELECT count(*) FROM {STORE}.attributed_units WHERE layer_id = $layer_id AND channel = $channel"
    if not scalar(connection, known, ids):
        insert_row(connection, "attributed_units", {**ids, **about})

    def repeated(count: int) -> dict[str, np.ndarray]:
        return {name: np.full(count, value, np.int32) for name, value in ids.items()}

    def batches() -> Iterator[pa.RecordBatch]:
        for pole in POLES:
            for file, part in zip(files, keys, strict=True):
                lists = pq.read_table(file, columns=[pole])[pole].combine_chunks()
                shares = lists.flatten().to_numpy().reshape(len(part), len(about["weights"]))
                image, source = np.nonzero((shares != 0) & (part != 0)[:, None])
                columns = repeated(len(image)) | {
                    "is_max": np.full(len(image), pole == "max"),
                    "input_key": part[image],
                    "source_channel": source.astype(np.int16),
                    "contribution": shares[image, source],
                }
                yield pa.RecordBatch.from_pydict(columns, ROWS)

    insert_table(connection, "attributed_inputs", pa.table(repeated(len(added)) | {"input_key": added}))
    insert_table(connection, "attributions", pa.RecordBatchReader.from_batches(ROWS, batches()))
    return len(added)
