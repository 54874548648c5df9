"""The table unit_profiles: one row for each unit, with what SQL cannot work out for a whole layer while a user waits.

A layer is read a band of channels at a time, so memory does not grow with it.
"""

from concurrent.futures import Future, ThreadPoolExecutor, wait
from tempfile import SpooledTemporaryFile
from typing import IO, Any

import numpy as np
import pyarrow as pa

from actdb.index.connection import STORE, Connection, records, scalar
from actdb.index.selectivity import Labels
from actdb.index.writing import insert_table

THREADS = 2  # Each holds a band, and about twenty times as much to work in.
BAND_VALUES = 1_100_000
BLOCK_VALUES = 8_000_000
BLOCK_UNITS = 1024

# An image's values in a layer never change, so the images and what is known of them stand for all the inputs.
STAMP = f"""
SELECT concat_ws(' ', count(*), sum(hash(a.image_key, t.categories, k.checked)), (
    SELECT sum(hash(category, supercategory)) FROM {STORE}.category_pools WHERE dataset_id = $dataset
))
FROM {STORE}.activations a
LEFT JOIN {STORE}.image_labels t USING (image_key)
LEFT JOIN (
    SELECT dataset_id, checklist_id, hash(list_sort(category_keys)) AS checked
    FROM {STORE}.checklists WHERE dataset_id = $dataset
) k USING (dataset_id, checklist_id)
WHERE a.layer_id = $layer AND a.channel = 0
"""
BAND = f"""
SELECT channel, image_key, max_value, min_value, max_row, max_col
FROM {STORE}.activations WHERE layer_id = ? AND channel >= ? AND channel < ?
"""


def refresh_profiles(connection: Connection, dataset_id: int) -> None:
    """Make the profiles of each layer of a dataset whose images or labels have changed."""
    for layer in records(connection, f"FROM {STORE}.layer_details WHERE dataset_id = ?", [dataset_id]):
        layer_id = layer["layer_id"]
        stamp = scalar(connection, STAMP, {"dataset": dataset_id, "layer": layer_id})
        if stamp == scalar(connection, f"SELECT min(stamp) FROM {STORE}.unit_profiles WHERE layer_id = ?", [layer_id]):
            continue
        connection.execute(f"DELETE FROM {STORE}.unit_profiles WHERE layer_id = ?", [layer_id])
        held = f"SELECT image_key FROM {STORE}.activations WHERE layer_id = ? AND channel = 0 ORDER BY image_key"
        image_keys = np.asarray(connection.execute(held, [layer_id]).fetchnumpy()["image_key"])
        if len(image_keys):
            profiles = layer_profiles(connection, layer, image_keys)
            insert_table(connection, "unit_profiles", profiles.append_column("stamp", pa.repeat(stamp, len(profiles))))


def layer_profiles(connection: Connection, layer: dict[str, Any], image_keys: np.ndarray) -> pa.Table:
    labels = Labels(connection, layer["dataset_id"], image_keys)
    channels, height = layer["channels"], max(1, BAND_VALUES // len(image_keys))
    has_inner_cells = min(layer["grid_rows"], layer["grid_cols"]) >= 3

    def describe(maxima: np.ndarray, minima: np.ndarray, on_border: np.ndarray) -> pa.Table:
        columns = ranges(maxima, minima) | labels.preferences(maxima, minima)
        if has_inner_cells:
            has_peak = maxima > minima
            columns["border_share"] = np.ma.divide((on_border & has_peak).sum(axis=1), has_peak.sum(axis=1))
        return pa.table(columns)

    bands: list[Future[pa.Table]] = []
    with SpooledTemporaryFile(4 * BLOCK_VALUES) as directions, ThreadPoolExecutor(THREADS) as threads:
        for first in range(0, channels, height):
            maxima, *others = read_band(connection, layer, range(first, min(first + height, channels)), image_keys)
            directions.write(direction(maxima).tobytes())
            wait(bands[:-THREADS])  # Reading is quicker, and must not run ahead.
            bands.append(threads.submit(describe, maxima, *others))
        closest, correlations = closest_units(directions, channels, len(image_keys))
    profiles = pa.concat_tables([band.result() for band in bands], promote_options="default")
    added = {"layer_id": np.full(channels, layer["layer_id"]), "channel": np.arange(channels)}
    added |= {"closest_channel": closest, "closest_correlation": correlations}
    return pa.table(dict(zip(profiles.column_names, profiles.columns, strict=True)) | added)


def read_band(connection: Connection, layer: dict[str, Any], band: range, image_keys: np.ndarray) -> list[np.ndarray]:
    """Channels by images: the maxima, the minima, and whether each maximum is on the grid's border."""
    table = connection.sql(BAND, params=[layer["layer_id"], band.start, band.stop]).to_arrow_table()
    channel, image_key, maxima, minima, row, col = (column.to_numpy() for column in table.columns)
    on_border = (row == 0) | (row == layer["grid_rows"] - 1) | (col == 0) | (col == layer["grid_cols"] - 1)
    # The rows come in a few sorted runs, which a stable sort only has to merge.
    order = np.argsort(channel.astype(np.int64) << 32 | image_key, kind="stable")
    return [column.take(order).reshape(len(band), len(image_keys)) for column in (maxima, minima, on_border)]


def ranges(maxima: np.ndarray, minima: np.ndarray) -> dict[str, Any]:
    median, p99 = np.quantile(np.sort(maxima, axis=1), [0.5, 0.99], axis=1)
    columns = {"images": np.full(len(maxima), maxima.shape[1]), "firing_share": (maxima > 0).mean(axis=1)}
    columns |= {"top": maxima.max(axis=1), "p99_max": p99, "median_max": median, "bottom": minima.min(axis=1)}
    for pole, values in (("max", maxima), ("min", minima)):
        columns[f"mean_{pole}"] = values.mean(axis=1, dtype=np.float64)
        columns[f"spread_{pole}"] = values.std(axis=1, dtype=np.float64) * (np.ptp(values, axis=1) > 0)
    return columns


def direction(values: np.ndarray) -> np.ndarray:
    """Each row centred and scaled to a length of 1, so that a product of two is their correlation. NaN if flat."""
    centred = values - values.mean(axis=1, dtype=np.float64, keepdims=True)
    lengths = np.where(np.ptp(values, axis=1) > 0, np.sqrt(np.einsum("ij,ij->i", centred, centred)), np.nan)
    return (centred / lengths[:, None]).astype(np.float32)


def closest_units(directions: IO[bytes], units: int, images: int) -> tuple[np.ndarray, np.ndarray]:
    """For each unit, the other that it correlates with most, and how well. Masked for a unit that never varies.

    The file holds each unit's direction.
    """
    height = max(1, min(BLOCK_UNITS, BLOCK_VALUES // images))

    def block(first: int) -> np.ndarray:
        directions.seek(4 * first * images)
        return np.frombuffer(directions.read(4 * height * images), np.float32).reshape(-1, images)

    closest, best = np.zeros(units, np.int32), np.full(units, -np.inf, np.float32)

    def keep_better(correlations: np.ndarray, first_row: int, first_column: int) -> None:
        rows = slice(first_row, first_row + len(correlations))
        highest = correlations.max(axis=1)
        closest[rows] = np.where(highest > best[rows], correlations.argmax(axis=1) + first_column, closest[rows])
        best[rows] = np.maximum(highest, best[rows])

    for first in range(0, units, height):
        these = block(first)
        for other in range(first, units, height):
            # Rounding makes exact copies tie, and the lowest channel wins a tie.
            correlations = (these @ (these if other == first else block(other)).T).round(5).clip(-1, 1)
            correlations[np.isnan(correlations)] = -np.inf
            if other == first:
                np.fill_diagonal(correlations, -np.inf)
            else:
                keep_better(correlations.T, other, first)
            keep_better(correlations, first, other)
    return np.ma.array(closest, mask=np.isinf(best)), np.ma.masked_invalid(best)
