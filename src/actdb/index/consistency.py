"""Whether an index agrees with itself."""

from typing import Any

import duckdb

from actdb.index.bigrams import run_problems
from actdb.index.connection import STORE, Connection, plain_message, records, scalar
from actdb.index.references import OWNERS, references, store_columns
from actdb.index.weights import weight_problems

SPARE_IMAGES = 25  # For each that is wanted, since the originals of many may have gone.

# Each query finds what is wrong.
FAULTS = {
    "A file has two current images.": f"""FROM {STORE}.images WHERE is_current
        GROUP BY dataset_id, file_name HAVING count(*) > 1""",
    "A scan holds a file twice.": f"""FROM {STORE}.scan_images JOIN {STORE}.images USING (image_key)
        GROUP BY scan_id, file_name HAVING count(*) > 1""",
    "A scan holds an image of another dataset.": f"""FROM {STORE}.scan_images JOIN {STORE}.images i USING (image_key)
        JOIN {STORE}.scans s USING (scan_id) WHERE i.dataset_id <> s.dataset_id""",
    "A scan has an image with no activations, or activations with no image.": f"""FROM {STORE}.scan_images v
        FULL JOIN (SELECT scan_id, image_key FROM {STORE}.layer_images JOIN {STORE}.layers USING (layer_id)) a
        USING (scan_id, image_key) WHERE v.image_key IS NULL OR a.image_key IS NULL""",
    "A layer has an image twice.": f"FROM {STORE}.layer_images GROUP BY layer_id, image_key HAVING count(*) > 1",
}

# Equal counts and equal sums of hashed keys mean that every channel has the layer's images, with no large join.
LAYERS = f"""
SELECT
    l.scan, l.layer,
    count(channel) = l.channels AND min(channel) = 0 AND max(channel) = l.channels - 1
        AND bool_and((images, image_hash) IS NOT DISTINCT FROM held) AS is_whole,
    bool_and(is_ordered AND first_cell >= 0 AND last_row < l.grid_rows AND last_col < l.grid_cols) AS is_possible
FROM {STORE}.layer_details l
LEFT JOIN (
    SELECT layer_id, (count(*), sum(hash(image_key))) AS held FROM {STORE}.layer_images GROUP BY layer_id
) USING (layer_id)
LEFT JOIN (
    SELECT
        layer_id, channel, count(*) AS images, sum(hash(image_key)) AS image_hash,
        bool_and(
            isfinite(max_value - min_value) AND min_value <= max_value
            AND abs(mean_value) <= 1.001 * greatest(abs(min_value), abs(max_value))
        ) AS is_ordered,
        min(least(max_row, max_col, min_row, min_col)) AS first_cell,
        max(greatest(max_row, min_row)) AS last_row, max(greatest(max_col, min_col)) AS last_col
    FROM {STORE}.activations GROUP BY layer_id, channel
) USING (layer_id)
WHERE held IS NOT NULL OR channel IS NOT NULL
GROUP BY l.scan, l.layer, l.channels
"""


def problems(connection: Connection) -> list[str]:
    """This reads every value of every table, so DuckDB also checks each block's checksum."""

    def finds(rows: str) -> bool:
        return bool(scalar(connection, f"SELECT 1 {rows} LIMIT 1"))

    for table in store_columns(connection):
        try:
            connection.execute(f"SELECT bit_xor(hash(COLUMNS(*))) FROM {STORE}.{table}").fetchall()
        except duckdb.Error as error:
            return [f"The table {table} cannot be read: {plain_message(error)}"]
    found = [
        f"{table} has a {column} that stands for nothing."
        for table, column, rows in references(connection)
        if finds(rows)
    ]
    found += [
        f"Two {table} share one {key}."
        for key, table in OWNERS.items()
        if finds(f"FROM {STORE}.{table} GROUP BY {key} HAVING count(*) > 1")
    ]
    found += [problem for problem, rows in FAULTS.items() if finds(rows)]
    for layer in records(connection, LAYERS):
        if not layer["is_whole"]:
            found.append(f"In {layer['scan']}, the channels of {layer['layer']} do not all have the same images.")
        if layer["is_possible"] is False:
            found.append(f"In {layer['scan']}, {layer['layer']} has an impossible value or place.")
    return found + weight_problems(connection) + run_problems(connection)


def sample_images(connection: Connection, scan_id: int, count: int) -> list[dict[str, Any]]:
    """Those with each layer's highest and lowest value, where a clamp or a threshold would show, then any."""
    return records(
        connection,
        f"""WITH widest AS (
            SELECT layer_id, unnest([arg_max(channel, top), arg_min(channel, bottom)]) AS channel
            FROM {STORE}.unit_profiles JOIN {STORE}.layers USING (layer_id) WHERE scan_id = $1 GROUP BY layer_id
        ), extreme AS (
            SELECT unnest([arg_max(image_key, max_value), arg_min(image_key, min_value)]) AS image_key
            FROM {STORE}.activations SEMI JOIN widest USING (layer_id, channel) GROUP BY layer_id
            ORDER BY random() LIMIT $2 // 2
        )
        SELECT i.image_key, i.file_name, i.sha256, v.view_x, v.view_y, v.view_width, v.view_height
        FROM {STORE}.scan_images v JOIN {STORE}.images i USING (image_key)
        WHERE v.scan_id = $1 AND i.is_current ORDER BY image_key NOT IN (FROM extreme), random() LIMIT $3""",
        [scan_id, count, count * SPARE_IMAGES],
    )


def stored_activations(connection: Connection, scan_id: int, keys: list[int]) -> list[dict[str, Any]]:
    """A row for each layer and image, whose values are lists over the channels."""
    return records(
        connection,
        f"""SELECT l.name AS layer, l.centres, a.image_key, list(COLUMNS('^(max|min|mean)_') ORDER BY a.channel)
        FROM {STORE}.activations a JOIN {STORE}.layers l USING (layer_id)
        WHERE l.scan_id = ? AND a.image_key IN (SELECT unnest(?::INTEGER[])) GROUP BY l.name, l.centres, a.image_key""",
        [scan_id, keys],
    )
