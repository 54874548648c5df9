"""One unit: its poles, its range, its labels and its neighbours."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

from actdb.errors import UserError
from actdb.explorer.cards import LAYERS, add_crops, categories_of
from actdb.explorer.panels import (
    Args,
    Context,
    Panel,
    add_pictures,
    argument,
    as_sql,
    call,
    choice,
    count,
    fetch,
    fetch_all,
)
from actdb.index.connection import Connection
from actdb.render.crops import TileStyle
from actdb.render.tiles import Row

MOST_TILES = 200
NEIGHBOURS = 8
LABELS = 8
GROUPS = 3
QUANTILES = [1, 0.99, 0.95, 0.75, 0.5, 0.25, 0]
STYLES = {"crops": TileStyle(128), "outlines": TileStyle(128, outline=True), "whole": TileStyle(224, whole=True)}
FILTERS = ("containing", "excluding", "peak_on", "peak_off")


def page(connection: Connection, args: Args) -> Context:
    unit, scan = args.get("unit", "").strip(), args.get("scan") or None
    settings: dict[str, Any] = {name: argument(args, name, "VARCHAR[]") for name in (*FILTERS, "groups")} | {
        "k": count(args, "k", 20, MOST_TILES),
        "view": choice(args, "view", *STYLES),
        "pole": choice(args, "pole", "max", "min"),
        "sign": choice(args, "sign", "positive", "negative"),
    }
    found = fetch_all(connection, summary=call("unit_summary", unit, scan=scan), layers=LAYERS)
    layers = found["layers"].required()
    if not layers:
        return {"template": "no_scans.html"}
    if found["summary"].error:
        return unscanned(connection, unit, scan, layers, settings, found["summary"].error)
    [summary] = found["summary"].rows
    unit, scan = f"{summary['layer']}:{summary['channel']}", summary["scan"]
    layer = next(row for row in layers if (row["scan"], row["layer"]) == (scan, summary["layer"]))

    # Each part runs its queries and then draws, so that one's drawing overlaps another's waiting.
    def on_cursor(part: Any, *values: Any) -> Context:
        with connection.cursor() as cursor:
            return dict(part(cursor, unit, scan, settings, *values))

    parts = [(neighbours, layers, True), (pictures,), (labels, layer["dataset"])]
    context = found | settings | {"unit": unit, "layer": layer, "most_tiles": MOST_TILES}
    with ThreadPoolExecutor(len(parts)) as pool:
        for part in pool.map(lambda part: on_cursor(*part), parts):
            context |= part
    return context


def pictures(connection: Connection, unit: str, scan: str, settings: Context) -> Context:
    filters = {name: settings[name] for name in FILTERS}
    ranking = "top_peaks" if filters["peak_on"] or filters["peak_off"] else "top_images"
    panels = fetch_all(
        connection,
        highest=call(ranking, unit, k=settings["k"], **filters, scan=scan),
        lowest=call(ranking, unit, k=settings["k"], pole="min", **filters, scan=scan),
        quantiles=call("quantile_samples", unit, quantiles=QUANTILES, k=7, **by_label(settings), scan=scan),
    )
    problem = add_pictures(connection, panels["highest"].rows + panels["lowest"].rows, STYLES[settings["view"]])
    add_pictures(connection, panels["quantiles"].rows, TileStyle(88))
    return panels | {"problem": problem}


def by_label(settings: Context) -> Context:
    return {name: settings[name] for name in ("pole", "containing", "excluding")}


def labels(connection: Connection, unit: str, scan: str, settings: Context, dataset: str) -> Context:
    categories, pole = fetch(connection, categories_of(dataset)), settings["pole"]
    if not categories.rows:
        histogram = fetch(connection, call("value_histogram", unit, bins=40, pole=pole, scan=scan))
        return {"categories": categories, "histogram": histogram}
    under = call("categories_under_peak", unit, k=200, **by_label(settings), scan=scan)
    panels = fetch_all(
        connection,
        preferred=call("unit_categories", unit, k=LABELS, pole=pole, scan=scan),
        common=call("common_labels", unit, k=60, n=LABELS, **by_label(settings), scan=scan),
        under=f"{under}\nWHERE peaks_on > 0 ORDER BY peaks_on DESC, category LIMIT {LABELS}",
    )
    usual = panels["preferred"].rows or panels["common"].rows
    groups = settings["groups"] or [row["category"] for row in usual[:GROUPS]]
    panels |= fetch_all(
        connection,
        histogram=call("value_histogram", unit, groups=groups, bins=40, pole=pole, scan=scan),
        shares=call("label_shares", unit, groups, pole=pole, scan=scan) if groups else None,
    )
    return panels | {"categories": categories}


def neighbours(
    connection: Connection, unit: str, scan: str | None, settings: Context, layers: list[Row], is_scanned: bool
) -> dict[str, Panel]:
    readers = call("unit_readers", unit, k=NEIGHBOURS, sign=settings["sign"], scan=scan)
    way = "DESC" if settings["sign"] == "positive" else "ASC"
    panels = fetch_all(
        connection,
        similar=call("similar_units", unit, k=NEIGHBOURS, pole=settings["pole"], scan=scan) if is_scanned else None,
        inputs=call("unit_inputs", unit, k=NEIGHBOURS, sign=settings["sign"], scan=scan),
        # Weights of different branches cannot be compared, so each branch gets its turn.
        readers=f"{readers}\nORDER BY row_number() OVER (PARTITION BY layer, branch ORDER BY weight {way}), branch LIMIT {NEIGHBOURS}",
    )
    rows = [row for panel in panels.values() for row in panel.rows]
    scan = rows[0]["scan"] if rows else ""
    scanned = [row["layer"] for row in layers if row["scan"] == scan]
    return panels | {"crops": add_crops(connection, rows, scan, scanned, size=80)}


def unscanned(
    connection: Connection, unit: str, scan: str | None, layers: list[Row], settings: Context, error: str
) -> Context:
    """The weights know units of layers that no scan holds."""
    panels = neighbours(connection, unit, scan, settings, layers, is_scanned=False)
    rows = panels["inputs"].rows + panels["readers"].rows
    if not rows:
        raise UserError(error)
    name, _, channel = unit.lower().rpartition(":")
    name, scan = f"mixed{name}" if name[0].isdecimal() else name, rows[0]["scan"]
    note = fetch(
        connection,
        f"FROM search_notes() WHERE (layer, channel) = ({as_sql(name)}, {int(channel)}) AND scan = {as_sql(scan)}",
    )
    shown = {"unit": f"{name}:{int(channel)}", "name": name, "scan": scan, "note": note}
    return panels | settings | shown | {"template": "unscanned.html"}
