"""Keeping each layer's profiles and rankings up to date, at the least cost to whoever is waiting."""

import math
from typing import Any, Literal, NamedTuple

import numpy as np
import pyarrow as pa

from actdb.index.connection import STORE, Connection, records, scalar
from actdb.index.rows import insert_table
from actdb.index.summaries.bands import inputs_of
from actdb.index.summaries.profiles import extended_profiles, layer_profiles
from actdb.index.summaries.rankings import layer_rankings

LARGE = 10_000_000  # Values in a layer. Summarising this many takes about a second.
MOST_UNRANKED = 0.001  # The share of a large layer's inputs that its rankings may lack.
CORRELATION_STEP = 2e-5  # They are rounded to five places, and another processor may round the other way.

Layer = dict[str, Any]
Table = Literal["unit_profiles", "unit_rankings"]

# An input's values in a layer never change, so the inputs and what is known of them stand for all that is summarised.
STAMPS = {
    "unit_profiles": f"""
SELECT concat_ws(' ', count(*), sum(hash(input_key)), (SELECT feeds_relu FROM {STORE}.layers WHERE layer_id = $layer))
FROM {STORE}.layer_inputs WHERE layer_id = $layer AND input_key <= $last_key
""",
    "unit_rankings": f"""
WITH dataset AS (SELECT dataset_id FROM {STORE}.layer_details WHERE layer_id = $layer)
SELECT concat_ws(' ', count(*), sum(hash(a.input_key, t.categories, k.checked)), (
    SELECT sum(hash(category, supercategory, pool_id)) FROM {STORE}.category_pools WHERE dataset_id = (FROM dataset)
))
FROM {STORE}.layer_inputs a
LEFT JOIN {STORE}.input_labels t USING (input_key)
LEFT JOIN (
    SELECT checklist_id, sum(hash(pool_id + 1)) AS checked
    FROM {STORE}.pool_checklists WHERE dataset_id = (FROM dataset) GROUP BY checklist_id
) k USING (checklist_id)
WHERE a.layer_id = $layer AND a.input_key <= $last_key
""",
}


class Coverage(NamedTuple):
    """The inputs that a stored summary is still right for: how many, and the last of them."""

    inputs: int = 0
    last_key: int = 0


def coverage(connection: Connection, table: Table, layer: Layer) -> Coverage:
    held = f"SELECT inputs, last_key, stamp FROM {STORE}.{table} WHERE layer_id = ? LIMIT 1"
    for inputs, last_key, stamp in connection.execute(held, [layer["layer_id"]]).fetchall():
        if stamp == scalar(connection, STAMPS[table], {"layer": layer["layer_id"], "last_key": last_key}):
            return Coverage(inputs, last_key)
    return Coverage()


def refresh_units(connection: Connection, layer: Layer, may_put_off: bool) -> None:
    """With `may_put_off`, a large layer's rankings are left for `overdue_rankings`, after the write."""
    count = scalar(connection, f"SELECT count(*) FROM {STORE}.layer_inputs WHERE layer_id = ?", [layer["layer_id"]])
    is_large = count * layer["channels"] > LARGE
    if (covered := coverage(connection, "unit_profiles", layer)).inputs < count or not count:
        profiles = None
        if is_large and covered.inputs:
            profiles = extended_profiles(connection, layer, inputs_of(connection, layer["layer_id"], covered.last_key))
        if count and profiles is None:
            profiles = layer_profiles(connection, layer, inputs_of(connection, layer["layer_id"]))
        store(connection, "unit_profiles", layer, profiles)

    ranked = coverage(connection, "unit_rankings", layer).inputs
    if not ranked:
        store(connection, "unit_rankings", layer, None)
    if ranked < count and not (is_large and may_put_off):
        store(connection, "unit_rankings", layer, rankings_of(connection, layer))


def rankings_of(connection: Connection, layer: Layer) -> pa.Table:
    return layer_rankings(connection, layer, inputs_of(connection, layer["layer_id"]))


def overdue_rankings(connection: Connection) -> list[tuple[Layer, pa.Table]]:
    """Work out the rankings that lack too many inputs. The index is only read."""
    overdue = f"""FROM {STORE}.layer_details WHERE layer_id IN (
        SELECT layer_id FROM {STORE}.unit_profiles p LEFT JOIN {STORE}.unit_rankings r USING (layer_id, channel)
        WHERE coalesce(r.inputs, 0) < p.inputs * {1 - MOST_UNRANKED}
    )"""
    return [(layer, rankings_of(connection, layer)) for layer in records(connection, overdue)]


def store(connection: Connection, table: Table, layer: Layer, rows: pa.Table | None) -> None:
    """The rows are of every input that the layer now has, in order of channel."""
    layer_id = layer["layer_id"]
    connection.execute(f"DELETE FROM {STORE}.{table} WHERE layer_id = ?", [layer_id])
    if rows is None:
        return
    last_key = scalar(connection, f"SELECT max(input_key) FROM {STORE}.layer_inputs WHERE layer_id = ?", [layer_id])
    stamp = scalar(connection, STAMPS[table], {"layer": layer_id, "last_key": last_key})
    for name, value in {"layer_id": layer_id, "last_key": last_key, "stamp": stamp}.items():
        rows = rows.append_column(name, pa.repeat(value, len(rows)))
    insert_table(connection, table, rows.append_column("channel", pa.array(np.arange(len(rows)))))


def has_right_summaries(connection: Connection, layer: Layer) -> bool:
    def agree(stored: Any, fresh: Any) -> bool:
        if isinstance(stored, float) and isinstance(fresh, float):
            return math.isclose(stored, fresh, rel_tol=1e-6, abs_tol=CORRELATION_STEP * (abs(fresh) <= 1))
        return bool(stored == fresh)

    def holds(table: Table, fresh: pa.Table | None) -> bool:
        held = f"SELECT * EXCLUDE (layer_id, channel, last_key, stamp) FROM {STORE}.{table} WHERE layer_id = ?"
        stored, right = records(connection, f"{held} ORDER BY channel", [layer_id]), fresh.to_pylist() if fresh else []
        return len(stored) == len(right) and all(
            agree(value, other.get(column))
            for row, other in zip(stored, right, strict=True)
            for column, value in row.items()
        )

    layer_id = layer["layer_id"]
    every = inputs_of(connection, layer_id)
    ranked = inputs_of(connection, layer_id, up_to=coverage(connection, "unit_rankings", layer).last_key)
    return (
        len(ranked.keys) >= len(every.keys) * (1 - MOST_UNRANKED)
        and holds("unit_profiles", layer_profiles(connection, layer, every) if len(every.keys) else None)
        and holds("unit_rankings", layer_rankings(connection, layer, ranked) if len(ranked.keys) else None)
    )
