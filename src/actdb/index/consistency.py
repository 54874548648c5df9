"""Whether an index agrees with itself."""

from typing import Any

import duckdb

from actdb.index.bigrams import run_problems
from actdb.index.connection import STORE, Connection, plain_message, records, scalar
from actdb.index.places import key_list
from actdb.index.references import OWNERS, references, store_columns
from actdb.index.weights import weight_problems

SPARE_INPUTS = 25  # For each that is wanted, since the originals of many may have gone.

# Each query finds what is wrong.
FAULTS = {
    "A file has two current images.": f"""FROM {STORE}.image_details WHERE is_current
        GROUP BY dataset_id, file_name HAVING count(*) > 1""",
    "A scan holds a file twice.": f"""FROM {STORE}.scan_images JOIN {STORE}.inputs USING (input_key)
        GROUP BY scan_id, name HAVING count(*) > 1""",
    "A scan holds an input of another dataset.": f"""FROM {STORE}.scan_inputs JOIN {STORE}.inputs i USING (input_key)
        JOIN {STORE}.scans s USING (scan_id) WHERE i.dataset_id <> s.dataset_id""",
    "A scan has an input with no activations, or activations with no input.": f"""FROM {STORE}.scan_inputs v
        FULL JOIN (SELECT scan_id, input_key FROM {STORE}.layer_inputs JOIN {STORE}.layers USING (layer_id)) a
        USING (scan_id, input_key) WHERE v.input_key IS NULL OR a.input_key IS NULL""",
    "A layer has an input twice.": f"FROM {STORE}.layer_inputs GROUP BY layer_id, input_key HAVING count(*) > 1",
    "A document is not the text that was scanned.": f"FROM {STORE}.documents WHERE sha256(text) <> sha256",
    "A passage is not the text that was scanned.": f"""FROM {STORE}.passages p JOIN {STORE}.inputs i USING (input_key)
        WHERE sha256(p.text) <> i.sha256 OR length(p.text) <> p.char_end - p.char_start""",
    "A scan lacks part of a document.": f"""FROM {STORE}.scan_passages JOIN {STORE}.passages p USING (input_key)
        JOIN (SELECT document_key, length(text) AS size FROM {STORE}.documents) USING (document_key)
        GROUP BY scan_id, document_key, size HAVING sum(p.char_end - p.char_start) <> size""",
    "A sparse layer has an impossible value or place.": f"""FROM {STORE}.nonzeros n
        LEFT JOIN {STORE}.layer_inputs h USING (layer_id, input_key)
        WHERE NOT coalesce(n.position BETWEEN 0 AND h.positions - 1 AND isfinite(n.value) AND n.value > 0, false)""",
    "A layer lacks some of its maps.": f"""FROM {STORE}.layers l
        JOIN (SELECT layer_id, sum(positions) AS positions FROM {STORE}.layer_inputs GROUP BY ALL) USING (layer_id)
        LEFT JOIN (SELECT layer_id, sum(octet_length(levels)) AS size FROM {STORE}.maps GROUP BY ALL) USING (layer_id)
        WHERE l.storage = 'peaks and maps' AND size IS DISTINCT FROM positions * l.channels""",
}

# Equal counts and equal sums of hashed keys mean that every channel has the layer's inputs, with no large join.
LAYERS = f"""
SELECT
    l.scan, l.layer, if(min(l.centres) = 'tokens', 'passages', 'images') AS inputs,
    count(channel) = l.channels AND min(channel) = 0 AND max(channel) = l.channels - 1
        AND bool_and((size, input_hash) IS NOT DISTINCT FROM held) AS is_whole,
    bool_and(is_ordered AND first_position >= 0 AND last_position < l.grid_rows * l.grid_cols) AS is_possible
FROM {STORE}.layer_details l
LEFT JOIN (
    SELECT layer_id, (count(*), sum(hash(input_key))) AS held FROM {STORE}.layer_inputs GROUP BY layer_id
) USING (layer_id)
LEFT JOIN (
    SELECT
        layer_id, channel, count(*) AS size, sum(hash(input_key)) AS input_hash,
        bool_and(
            isfinite(max_value - min_value) AND min_value <= max_value
            AND abs(mean_value) <= 1.001 * greatest(abs(min_value), abs(max_value))
        ) AS is_ordered,
        min(least(max_position, min_position)) AS first_position,
        max(greatest(max_position, min_position)) AS last_position
    FROM {STORE}.peaks GROUP BY layer_id, channel
) USING (layer_id)
WHERE (held IS NOT NULL AND l.storage <> 'nonzeros') OR channel IS NOT NULL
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
            found.append(
                f"In {layer['scan']}, the channels of {layer['layer']} do not all have the same {layer['inputs']}."
            )
        if layer["is_possible"] is False:
            found.append(f"In {layer['scan']}, {layer['layer']} has an impossible value or place.")
    return found + weight_problems(connection) + run_problems(connection)


def sample_inputs(connection: Connection, scan_id: int, count: int, details: str) -> list[dict[str, Any]]:
    """Those with each layer's highest and lowest value, where a clamp or a threshold would show, then any.

    `details` is SQL for the scan's inputs, with whatever is needed to run them again.
    """
    return records(
        connection,
        f"""WITH widest AS (
            SELECT layer_id, unnest([arg_max(channel, top), arg_min(channel, bottom)]) AS channel
            FROM {STORE}.unit_profiles JOIN {STORE}.layers USING (layer_id) WHERE scan_id = $1 GROUP BY layer_id
        ), extreme AS (
            SELECT unnest([arg_max(input_key, max_value), arg_min(input_key, min_value)]) AS input_key
            FROM {STORE}.stored_peaks SEMI JOIN widest USING (layer_id, channel) GROUP BY layer_id
            ORDER BY random() LIMIT $2 // 2
        )
        FROM {details} WHERE scan_id = $1 ORDER BY input_key NOT IN (FROM extreme), random() LIMIT $3""",
        [scan_id, count, count * SPARE_INPUTS],
    )


def sample_images(connection: Connection, scan_id: int, count: int) -> list[dict[str, Any]]:
    details = f"(FROM {STORE}.scan_images JOIN {STORE}.image_details USING (input_key) WHERE is_current)"
    return sample_inputs(connection, scan_id, count, details)


def sample_passages(connection: Connection, scan_id: int, count: int) -> list[dict[str, Any]]:
    details = f"{STORE}.scan_passages JOIN {STORE}.passages USING (input_key) JOIN {STORE}.inputs USING (input_key)"
    return sample_inputs(connection, scan_id, count, details)[:count]


def stored_activations(connection: Connection, scan_id: int, keys: list[int]) -> list[dict[str, Any]]:
    """A row for each layer and input, whose values are lists over the channels. `levels` is None without maps."""
    return records(
        connection,
        f"""SELECT
            l.name AS layer, l.centres, l.storage, input_key, list(COLUMNS('^(max|min|mean)_') ORDER BY channel),
            if(count(m.levels) > 0, list(m.levels ORDER BY channel), NULL) AS levels
        FROM {STORE}.every_peak a JOIN {STORE}.layers l USING (layer_id)
        LEFT JOIN (FROM {STORE}.maps WHERE input_key IN ({key_list(keys)})) m USING (layer_id, channel, input_key)
        WHERE l.scan_id = ? AND input_key IN ({key_list(keys)}) GROUP BY l.name, l.centres, l.storage, input_key""",
        [scan_id],
    )
