"""Rows that wait in a file, because there may be more of them than memory holds."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

BATCH_BYTES = 1_000_000


class RowSpool:
    """Add all the rows, then read them as often as needed."""

    def __init__(self, path: Path, schema: pa.Schema) -> None:
        self.path, self.schema = path, schema
        self.writer: Any = pa.ipc.new_file(path, schema)
        self.waiting: list[Sequence[Any]] = []
        self.size, self.starts = 0, [0]

    def add(self, row: Sequence[Any], size: int) -> None:
        """`size` is roughly the row's bytes."""
        self.waiting.append(row)
        self.size += size + 100
        if self.size > BATCH_BYTES:
            self.flush()

    def flush(self) -> None:
        if self.waiting:
            self.writer.write_batch(pa.record_batch(list(zip(*self.waiting, strict=True)), self.schema))
            self.starts.append(self.starts[-1] + len(self.waiting))
        self.waiting, self.size = [], 0

    def finish(self) -> None:
        if self.writer:
            self.flush()
            self.writer.close()
            self.writer = None

    def batches(self) -> Iterator[pa.RecordBatch]:
        self.finish()
        with pa.OSFile(str(self.path)) as file:
            reader = pa.ipc.open_file(file)
            yield from map(reader.get_batch, range(reader.num_record_batches))

    def stream(self) -> pa.RecordBatchReader:
        return pa.RecordBatchReader.from_batches(self.schema, self.batches())

    def take(self, numbers: Sequence[int]) -> pa.Table:
        """The rows that were added at those places. The file is mapped, so only those are read."""
        self.finish()
        with pa.memory_map(str(self.path)) as file:
            reader, batches = pa.ipc.open_file(file), np.searchsorted(self.starts, numbers, side="right") - 1
            rows = [
                reader.get_batch(batch).take([number - self.starts[batch]])
                for number, batch in zip(numbers, batches.tolist(), strict=True)
            ]
        return pa.Table.from_batches(rows, self.schema).combine_chunks()
