"""One unit: its poles, its range, its labels and its neighbours."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

from actdb.errors import UserError
from actdb.explorer.cards import LAYERS, add_crops, categories_of
from actdb.explorer.panels import Args, Context, add_pictures, argument, choice, count, fetch, fetch_all
from actdb.index.connection import Connection, cursor
from actdb.index.resolver import find_model_unit
from actdb.index.shown_sql import as_sql, call
from actdb.render.crops import TileStyle
from actdb.render.tiles import Row

MOST_TILES = 200
NEIGHBOURS = 8
LABELS = 8
GROUPS = 3
BINS = 40
QUANTILES = [1, 0.99, 0.95, 0.75, 0.5, 0.25, 0]
STYLES = {"crops": TileStyle(128), "outlines": TileStyle(128, outline=True), "whole": TileStyle(224, whole=True)}


@dataclass(frozen=True)
class Settings:
    """What the address asks for. `pole` is for the statistics, since the crops show both."""

    unit: str
    scan: str | None
    containing: list[str]
    excluding: list[str]
    peak_on: list[str]
    peak_off: list[str]
    groups: list[str]
    k: int
    view: str
    pole: str
    sign: str

    def call(self, query: str, *values: object, **named: object) -> str:
        return call(query, self.unit, *values, **named, scan=self.scan)

    def filtered(self, query: str, **named: object) -> str:
        return self.call(query, **named, containing=self.containing, excluding=self.excluding)


def read_settings(args: Args) -> Settings:
    lists = ("containing", "excluding", "peak_on", "peak_off", "groups")
    return Settings(
        unit=args.get("unit", "").strip(),
        scan=args.get("scan") or None,
        k=count(args, "k", 20, MOST_TILES),
        view=choice(args, "view", *STYLES),
        pole=choice(args, "pole", "max", "min"),
        sign=choice(args, "sign", "positive", "negative"),
        **{name: argument(args, name, "VARCHAR[]") for name in lists},
    )


def page(connection: Connection, args: Args) -> Context:
    asked = read_settings(args)
    found = fetch_all(connection, summary=asked.call("unit_summary"), layers=LAYERS)
    layers = found["layers"].required()
    if not layers:
        return {"template": "no_scans.html"}
    if found["summary"].error:
        return unscanned(connection, asked, layers, found["summary"].error)
    [summary] = found["summary"].rows
    asked = replace(asked, unit=f"{summary['layer']}:{summary['channel']}", scan=summary["scan"])
    layer = next(row for row in layers if (row["scan"], row["layer"]) == (summary["scan"], summary["layer"]))

    def on_own_cursor(part: Callable[[Connection], Context]) -> Context:
        with cursor(connection) as own:
            return part(own)

    parts = [
        lambda own: neighbours(own, asked, layers, is_scanned=True),
        lambda own: pictures(own, asked),
        lambda own: labels(own, asked, layer["dataset"]),
    ]
    context: Context = found | vars(asked) | {"layer": layer, "most_tiles": MOST_TILES}
    with ThreadPoolExecutor(len(parts)) as pool:  # One part draws while another waits for its queries.
        for part in pool.map(on_own_cursor, parts):
            context |= part
    return context


def pictures(connection: Connection, asked: Settings) -> Context:
    ranking = "top_peaks" if asked.peak_on or asked.peak_off else "top_images"
    common = {"k": asked.k, "peak_on": asked.peak_on, "peak_off": asked.peak_off}
    panels = fetch_all(
        connection,
        highest=asked.filtered(ranking, **common),
        lowest=asked.filtered(ranking, **common, pole="min"),
        quantiles=asked.filtered("quantile_samples", quantiles=QUANTILES, k=7, pole=asked.pole),
    )
    problem = add_pictures(connection, panels["highest"].rows + panels["lowest"].rows, STYLES[asked.view])
    add_pictures(connection, panels["quantiles"].rows, TileStyle(88))
    return panels | {"problem": problem}


def labels(connection: Connection, asked: Settings, dataset: str) -> Context:
    categories = fetch(connection, categories_of(dataset))
    panels, groups = {"categories": categories}, asked.groups
    if categories.rows:
        under = asked.filtered("categories_under_peak", k=200, pole=asked.pole)
        panels |= fetch_all(
            connection,
            preferred=asked.call("unit_categories", k=LABELS, pole=asked.pole),
            common=asked.filtered("common_labels", k=60, n=LABELS, pole=asked.pole),
            under=f"{under}\nWHERE peaks_on > 0 ORDER BY peaks_on DESC, category LIMIT {LABELS}",
        )
        groups = groups or [row["category"] for row in panels["preferred"].rows or panels["common"].rows][:GROUPS]
    return panels | fetch_all(
        connection,
        histogram=asked.call("value_histogram", groups=groups, bins=BINS, pole=asked.pole),
        shares=asked.call("label_shares", groups, pole=asked.pole) if groups else None,
    )


def neighbours(connection: Connection, asked: Settings, layers: list[Row], is_scanned: bool) -> Context:
    # Weights of different branches cannot be compared, so each branch gets its turn.
    turn = f"row_number() OVER (PARTITION BY layer, branch ORDER BY rank{'' if asked.sign == 'positive' else ' DESC'})"
    readers = asked.call("unit_readers", k=NEIGHBOURS, sign=asked.sign)
    panels = fetch_all(
        connection,
        similar=asked.call("similar_units", k=NEIGHBOURS, pole=asked.pole) if is_scanned else None,
        inputs=asked.call("unit_inputs", k=NEIGHBOURS, sign=asked.sign),
        readers=f"{readers}\nORDER BY {turn}, branch LIMIT {NEIGHBOURS}",
    )
    rows = [row for panel in panels.values() for row in panel.rows]
    scan = rows[0]["scan"] if rows else ""
    scanned = [row["layer"] for row in layers if row["scan"] == scan]
    return panels | {"crops": add_crops(connection, rows, scan, scanned, size=80)}


def unscanned(connection: Connection, asked: Settings, layers: list[Row], error: str) -> Context:
    """The weights know units of layers that no scan holds."""
    panels = neighbours(connection, asked, layers, is_scanned=False)
    rows = panels["inputs"].rows + panels["readers"].rows
    if not rows:
        raise UserError(error)
    unit = find_model_unit(connection, asked.unit, rows[0]["scan"])
    if unit.layer_id is not None:
        raise UserError(error)  # The layer is there, so something else is wrong, such as which scan is meant.
    note = f"FROM notes WHERE scan = {as_sql(unit.scan)} AND layer = {as_sql(unit.layer)} AND channel = {unit.channel}"
    shown = {"unit": str(unit), "name": unit.layer, "scan": unit.scan, "note": fetch(connection, note)}
    return panels | vars(asked) | shown | {"template": "unscanned.html"}
