"""The table unit_rankings: each unit's quantiles, its best categories and the unit most like it."""

from concurrent.futures import Future, ThreadPoolExecutor, wait
from tempfile import SpooledTemporaryFile
from typing import Any

import numpy as np
import pyarrow as pa

from actdb.index.connection import STORE, Connection
from actdb.index.summaries.bands import Inputs, bands
from actdb.index.summaries.selectivity import Labels

THREADS = 2  # Each holds a band, and about twenty times as much to work in.
BLOCK_VALUES = 8_000_000
BLOCK_UNITS = 1024


def layer_rankings(connection: Connection, layer: dict[str, Any], inputs: Inputs) -> pa.Table:
    labels = Labels(connection, layer["dataset_id"], inputs.keys)

    def describe(maxima: np.ndarray, minima: np.ndarray, positions: np.ndarray) -> pa.Table:
        median, p99 = np.quantile(np.sort(maxima, axis=1), [0.5, 0.99], axis=1)
        columns = {"inputs": np.full(len(maxima), maxima.shape[1]), "p99_max": p99, "median_max": median}
        if layer["centres"] == "tokens" or min(layer["grid_rows"], layer["grid_cols"]) >= 3:
            has_peak = maxima > minima
            on_border = is_on_border(layer, positions, inputs.positions) & has_peak
            columns["border_share"] = np.ma.divide(on_border.sum(axis=1), has_peak.sum(axis=1))
        return pa.table(columns | labels.preferences(maxima, minima))

    described: list[Future[pa.Table]] = []
    with SpooledTemporaryFile(4 * BLOCK_VALUES) as directions, ThreadPoolExecutor(THREADS) as threads:
        for maxima, *others in bands(connection, layer, inputs.keys, "max_value", "min_value", "max_position"):
            directions.write(direction(maxima).tobytes())
            wait(described[:-THREADS])  # Reading is quicker, and must not run ahead.
            described.append(threads.submit(describe, maxima, *others))
        closest, correlations = closest_units(directions, layer["channels"], len(inputs.keys))
    table = pa.concat_tables([band.result() for band in described], promote_options="default")
    columns = dict(zip(table.column_names, table.columns, strict=True))
    if layer["storage"] == "nonzeros":
        columns["density"] = nonzero_counts(connection, layer, inputs) / inputs.positions.sum()
    return pa.table(columns | {"closest_channel": closest, "closest_correlation": correlations})


def is_on_border(layer: dict[str, Any], position: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """The border of a passage is its first and its last token."""
    if layer["grid_rows"] == 1:
        return (position == 0) | (position == positions - 1)
    border = np.ones((layer["grid_rows"], layer["grid_cols"]), bool)
    border[1:-1, 1:-1] = False
    return border.take(position)


def nonzero_counts(connection: Connection, layer: dict[str, Any], inputs: Inputs) -> np.ndarray:
    counted = f"SELECT channel, count(*) FROM {STORE}.nonzeros WHERE layer_id = ? AND input_key <= ? GROUP BY channel"
    channels, counts = connection.execute(counted, [layer["layer_id"], int(inputs.keys[-1])]).fetchnumpy().values()
    return np.bincount(channels, counts, layer["channels"])


def direction(values: np.ndarray) -> np.ndarray:
    """Each row centred and scaled to a length of 1, so that a product of two is their correlation. NaN if flat."""
    centred = values - values.mean(axis=1, dtype=np.float64, keepdims=True)
    lengths = np.where(np.ptp(values, axis=1) > 0, np.sqrt(np.einsum("ij,ij->i", centred, centred)), np.nan)
    return (centred / lengths[:, None]).astype(np.float32)


def closest_units(directions: SpooledTemporaryFile[bytes], units: int, inputs: int) -> tuple[np.ndarray, np.ndarray]:
    """For each unit, the other that it correlates with most, and how well. Masked for a unit that never varies.

    The file holds each unit's direction.
    """
    height = min(BLOCK_UNITS, units)
    width = max(1, BLOCK_VALUES // height)

    def tile(first: int, start: int) -> np.ndarray:
        rows = np.empty((min(height, units - first), min(width, inputs - start)), np.float32)
        for unit, row in enumerate(rows, first):
            directions.seek(4 * (unit * inputs + start))
            directions.readinto(row.data)
        return rows

    def products(first: int, other: int) -> np.ndarray:
        """A stretch of inputs at a time, so that a block of units is as large at any number of inputs."""
        total = np.zeros((min(height, units - first), min(height, units - other)))
        for start in range(0, inputs, width):
            these = tile(first, start)
            total += these @ (these if other == first else tile(other, start)).T
        return total.astype(np.float32)

    closest, best = np.zeros(units, np.int32), np.full(units, -np.inf, np.float32)

    def keep_better(correlations: np.ndarray, first_row: int, first_column: int) -> None:
        rows = slice(first_row, first_row + len(correlations))
        highest = correlations.max(axis=1)
        closest[rows] = np.where(highest > best[rows], correlations.argmax(axis=1) + first_column, closest[rows])
        best[rows] = np.maximum(highest, best[rows])

    for first in range(0, units, height):
        for other in range(first, units, height):
            # Rounding makes exact copies tie, and the lowest channel wins a tie.
            correlations = products(first, other).round(5).clip(-1, 1)
            correlations[np.isnan(correlations)] = -np.inf
            if other == first:
                np.fill_diagonal(correlations, -np.inf)
            else:
                keep_better(correlations.T, other, first)
            keep_better(correlations, first, other)
    return np.ma.array(closest, mask=np.isinf(best)), np.ma.masked_invalid(best)
