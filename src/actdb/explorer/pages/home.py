"""What the index holds, and places to start."""

from actdb.explorer.cards import LAYERS, add_crops
from actdb.explorer.panels import Args, Context, fetch_all
from actdb.index.connection import Connection
from actdb.index.shown_sql import call
from actdb.render.tiles import Row

STARTERS = 6
PAIRS = 14


def page(connection: Connection, args: Args) -> Context:
    held = fetch_all(connection, layers=LAYERS, runs="FROM runs ORDER BY is_default DESC, created_at")
    layers, runs = held["layers"].required(), held["runs"].required()
    # The deepest layer of the first scan, since that is where units are most likely to mean something.
    start = max(layers, key=lambda row: (row["scan"] == layers[0]["scan"], -row["grid_rows"]), default=None)
    panels = fetch_all(
        connection,
        starters=most_selective(start) if start else None,
        pairs=some_pairs(runs[0]) if runs else None,
    )
    crops = start and add_crops(connection, panels["starters"].rows, start["scan"], [start["layer"]], size=96)
    return held | panels | {"start": start, "crops": crops}


def some_pairs(run: Row) -> str:
    if run["expected_pairs"] is not None:
        return call("known_names", k=PAIRS, run=run["run"])
    return call("known_bigrams", shape="capitalised", confirmed_only=run["is_confirmed"], k=PAIRS, run=run["run"])


def most_selective(layer: Row) -> str:
    return (
        f"{call('describe_units', layer['layer'], scan=layer['scan'])}\n"
        "QUALIFY best_category IS NULL\n"
        "    OR row_number() OVER (PARTITION BY best_category ORDER BY note IS NULL, selectivity DESC, channel) = 1\n"
        f"ORDER BY note IS NULL, selectivity DESC, top DESC, channel LIMIT {STARTERS}"
    )
