"""Reading maps back, to draw highlights and heat."""

from collections.abc import Collection
from typing import Any

from actdb.index.connection import STORE, Connection, records
from actdb.index.shown_sql import as_sql

Wanted = tuple[str, str, int, int]  # A scan, a layer, a channel and an input's key.


def maps_of(connection: Connection, wanted: Collection[Wanted]) -> dict[Wanted, dict[str, Any]]:
    """Those that are stored: each its layer's row of layer_details, with `map`, the value at every position."""
    layers = {
        (scan, layer): row
        for scan, layer in {each[:2] for each in wanted}
        for row in records(
            connection,
            f"FROM {STORE}.layer_details WHERE layer_id = {STORE}.find_layer({as_sql(layer)}, {as_sql(scan)}).layer_id",
        )
    }
    ids = {each: (layers[each[:2]]["layer_id"], *each[2:]) for each in wanted if each[:2] in layers}
    if not ids:
        return {}
    values = ", ".join(f"({layer:d}, {channel:d}, {key:d})" for layer, channel, key in ids.values())
    rows = connection.execute(
        f"""WITH wanted(layer_id, channel, input_key) AS MATERIALIZED (VALUES {values})
        SELECT layer_id, channel, input_key, map FROM {STORE}.maps_of('wanted')"""
    )
    found = {tuple(key): values for *key, values in rows.fetchall()}
    return {each: layers[each[:2]] | {"map": found[key]} for each, key in ids.items() if key in found}
