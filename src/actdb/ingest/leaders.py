"""Which maps of a picture may be among a unit's strongest, going by the pictures that this process has seen so far."""

from collections.abc import Sequence
from threading import Lock

import numpy as np
import pyarrow as pa

from actdb.index.publish.top_maps import KEPT, TOP_MAPS
from actdb.ingest.parts import parquet
from actdb.ingest.recording import Dense, Record, levels_of


class Leaders:
    """For one layer. Threads may share this."""

    def __init__(self, channels: int) -> None:
        self.best = np.full((2, channels, KEPT), -np.inf, np.float32)
        self.weakest, self.turn = self.best[..., 0].copy(), Lock()

    def __call__(self, found: np.ndarray) -> Dense:
        """`found` has a row for each channel, as `tap.with_maps` gives it."""
        extremes = found[:, :5].copy()
        strengths = np.stack([extremes[:, 0], -extremes[:, 1]])
        with self.turn:
            leads = (strengths >= self.weakest) & (strengths != 0) & (extremes[:, 0] > extremes[:, 1])
            leads &= bool(np.isfinite(extremes).all())
            pole, channel = np.nonzero(leads)
            rivals, own = self.best[pole, channel], strengths[leads]
            is_new = (rivals != own[:, None]).all(
                1
            )  # A cluster may run a shard twice, and no picture must count twice.
            self.best[pole[is_new], channel[is_new], rivals[is_new].argmin(1)] = own[is_new]
            self.weakest[leads] = self.best[pole, channel].min(1)
        [mapped] = np.nonzero(leads.any(0))
        return Dense(extremes, levels_of(found[mapped, 5:]), mapped)


def maps_table(records: Sequence[Record | None]) -> bytes:
    batches = []
    for place, record in enumerate(records):
        if isinstance(record, Dense) and record.mapped is not None and record.levels is not None:
            count, cells = record.levels.shape
            buffers = [None, pa.py_buffer(np.arange(count + 1, dtype=np.int32) * cells), pa.py_buffer(record.levels)]
            levels = pa.Array.from_buffers(pa.binary(), count, buffers)
            columns = [record.mapped, np.full(count, place), *record.extremes[record.mapped, :2].T, levels]
            batches.append(pa.record_batch(columns, schema=TOP_MAPS))
    return parquet(pa.Table.from_batches(batches, TOP_MAPS))
