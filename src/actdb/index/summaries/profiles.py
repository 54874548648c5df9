"""The table unit_profiles: one row for each unit, with what SQL cannot work out for a whole layer while a user waits.

A layer is read a band of channels at a time, so memory does not grow with it.
"""

import math
from concurrent.futures import Future, ThreadPoolExecutor, wait
from tempfile import SpooledTemporaryFile
from typing import Any

import numpy as np
import pyarrow as pa

from actdb.index.connection import STORE, Connection, records, scalar
from actdb.index.rows import insert_table
from actdb.index.summaries.selectivity import Labels

THREADS = 2  # Each holds a band, and about twenty times as much to work in.
BAND_VALUES = 1_100_000
BLOCK_VALUES = 8_000_000
BLOCK_UNITS = 1024
CORRELATION_STEP = 2e-5  # They are rounded to five places, and another processor may round the other way.

# An image's values in a layer never change, so the images and what is known of them stand for all the inputs.
STAMP = f"""
SELECT concat_ws(' ', count(*), sum(hash(a.image_key, t.categories, k.checked)), (
    SELECT sum(hash(category, supercategory, pool_id)) FROM {STORE}.category_pools WHERE dataset_id = $dataset
))
FROM {STORE}.layer_images a
LEFT JOIN {STORE}.image_labels t USING (image_key)
LEFT JOIN (
    SELECT checklist_id, sum(hash(pool_id + 1)) AS checked
    FROM {STORE}.pool_checklists WHERE dataset_id = $dataset GROUP BY checklist_id
) k USING (checklist_id)
WHERE a.layer_id = $layer
"""
IMAGES = f"""
SELECT image_key, hash(i.sha256) AS contents FROM {STORE}.layer_images a JOIN {STORE}.images i USING (image_key)
WHERE a.layer_id = ? ORDER BY image_key
"""
BAND = f"""
SELECT channel, image_key, max_value, min_value, max_row, max_col
FROM {STORE}.activations WHERE layer_id = ? AND channel >= ? AND channel < ?
"""


def refresh_profiles(connection: Connection, dataset_id: int) -> None:
    """Make the profiles of each layer of a dataset whose images or labels have changed."""
    for layer in records(connection, f"FROM {STORE}.layer_details WHERE dataset_id = ?", [dataset_id]):
        layer_id = layer["layer_id"]
        stamp = f"{scalar(connection, STAMP, {'dataset': dataset_id, 'layer': layer_id})} {layer['feeds_relu']}"
        if stamp == scalar(connection, f"SELECT min(stamp) FROM {STORE}.unit_profiles WHERE layer_id = ?", [layer_id]):
            continue
        connection.execute(f"DELETE FROM {STORE}.unit_profiles WHERE layer_id = ?", [layer_id])
        if profiles := layer_profiles(connection, layer):
            insert_table(connection, "unit_profiles", profiles.append_column("stamp", pa.repeat(stamp, len(profiles))))


def has_right_profiles(connection: Connection, layer: dict[str, Any]) -> bool:
    def agree(stored: Any, fresh: Any) -> bool:
        if isinstance(stored, float) and isinstance(fresh, float):
            return math.isclose(stored, fresh, rel_tol=1e-6, abs_tol=CORRELATION_STEP * (abs(fresh) <= 1))
        return bool(stored == fresh)

    held = f"SELECT * EXCLUDE (stamp) FROM {STORE}.unit_profiles WHERE layer_id = ? ORDER BY channel"
    stored, profiles = records(connection, held, [layer["layer_id"]]), layer_profiles(connection, layer)
    fresh = profiles.to_pylist() if profiles else []
    return len(stored) == len(fresh) and all(
        agree(value, right.get(column))
        for row, right in zip(stored, fresh, strict=True)
        for column, value in row.items()
    )


def layer_profiles(connection: Connection, layer: dict[str, Any]) -> pa.Table | None:
    """None for a layer with no image."""
    image_keys, contents = map(np.asarray, connection.execute(IMAGES, [layer["layer_id"]]).fetchnumpy().values())
    if not len(image_keys):
        return None
    labels = Labels(connection, layer["dataset_id"], image_keys)
    channels, height = layer["channels"], max(1, BAND_VALUES // len(image_keys))
    has_inner_cells = min(layer["grid_rows"], layer["grid_cols"]) >= 3

    def describe(maxima: np.ndarray, minima: np.ndarray, on_border: np.ndarray) -> pa.Table:
        columns = ranges(maxima, minima) | labels.preferences(maxima, minima)
        columns["rests_at_bottom"] = rests_at(columns["bottom"], maxima, contents)
        columns["is_one_value"] = (maxima == minima).all(axis=1)
        columns["above_bottom"] = (maxima > columns["bottom"][:, None]).mean(axis=1)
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
    columns = dict(zip(profiles.column_names, profiles.columns, strict=True))
    columns |= {"layer_id": np.full(channels, layer["layer_id"]), "channel": np.arange(channels)}
    columns |= {"closest_channel": closest, "closest_correlation": correlations}
    return pa.table(with_floors(columns, layer["feeds_relu"]))


def rests_at(bottoms: np.ndarray, maxima: np.ndarray, contents: np.ndarray) -> np.ndarray:
    """Whether each unit stays at its lowest value throughout two pictures that are not copies of each other."""
    rests = np.zeros(len(bottoms), bool)
    is_flat = maxima == bottoms[:, None]
    for unit in np.flatnonzero(is_flat.sum(axis=1) > 1):
        pictures = contents[is_flat[unit]]
        rests[unit] = (pictures != pictures[0]).any()
    return rests


def with_floors(columns: dict[str, Any], feeds_relu: bool) -> dict[str, Any]:
    """A floor is told from the values, so it is found whatever made it: a ReLU, a clamp, or a norm after either.

    A unit's lowest value is its floor if it is exactly 0, or if the unit rests there. A layer in which nothing ever
    varies shows no floor, and nor does one that is about to get its ReLU, where a unit may rest at its bias.
    """
    rests, is_one_value, above_bottom = (
        columns.pop(name).to_numpy() for name in ("rests_at_bottom", "is_one_value", "above_bottom")
    )
    bottom = columns["bottom"].to_numpy()
    has_floor = (bottom == 0) | (rests & bool(not feeds_relu and above_bottom[rests].any()))
    return columns | {
        "floor_value": np.ma.array(bottom, mask=~has_floor),
        "has_low_pole": ~has_floor | is_one_value,
        "firing_share": np.where(has_floor, above_bottom, columns["firing_share"].to_numpy()),
    }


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


def closest_units(directions: SpooledTemporaryFile[bytes], units: int, images: int) -> tuple[np.ndarray, np.ndarray]:
    """For each unit, the other that it correlates with most, and how well. Masked for a unit that never varies.

    The file holds each unit's direction.
    """
    height = min(BLOCK_UNITS, units)
    width = max(1, BLOCK_VALUES // height)

    def tile(first: int, start: int) -> np.ndarray:
        rows = np.empty((min(height, units - first), min(width, images - start)), np.float32)
        for unit, row in enumerate(rows, first):
            directions.seek(4 * (unit * images + start))
            directions.readinto(row.data)
        return rows

    def products(first: int, other: int) -> np.ndarray:
        """A stretch of images at a time, so that a block of units is as large at any number of images."""
        total = np.zeros((min(height, units - first), min(height, units - other)))
        for start in range(0, images, width):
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
