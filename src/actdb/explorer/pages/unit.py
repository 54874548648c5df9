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
from actdb.render.panels import PANELS, is_text, table_panels
from actdb.render.tiles import Row

MOST_TILES = 200
NEIGHBOURS = 8
LABELS = 8
GROUPS = 3
BINS = 40
QUANTILES = [1, 0.99, 0.95, 0.75, 0.5, 0.25, 0]
STYLES = {"crops": TileStyle(128), "outlines": TileStyle(128, outline=True), "whole": TileStyle(224, whole=True)}
STYLES["heat"] = TileStyle(224, whole=True, boxes=False)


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

    def sql(self, panel: str, layer: Row, **arguments: object) -> str:
        return PANELS[panel].sql(
            layer, self.unit, {name: value for name, value in vars(self).items() if name != "k"}, **arguments
        )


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
    found = fetch_all(connection, summary=call("unit_summary", asked.unit, scan=asked.scan), layers=LAYERS)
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
        lambda own: neighbours(own, asked, layers, layer),
        lambda own: pictures(own, asked, layer),
        lambda own: labels(own, asked, layer),
        lambda own: tables(own, asked, layer),
    ]
    context: Context = found | vars(asked) | {"layer": layer, "most_tiles": MOST_TILES}
    with ThreadPoolExecutor(len(parts)) as pool:  # One part draws while another waits for its queries.
        for part in pool.map(on_own_cursor, parts):
            context |= part
    return context


def pictures(connection: Connection, asked: Settings, layer: Row) -> Context:
    panels = fetch_all(
        connection,
        highest=asked.sql("highest", layer, k=asked.k),
        lowest=asked.sql("lowest", layer, k=asked.k),
        quantiles=asked.sql("quantiles", layer, quantiles=QUANTILES, k=3 if is_text(layer) else 7),
    )
    poles = panels["highest"].rows + panels["lowest"].rows
    problem = add_pictures(connection, poles, STYLES[asked.view], heat=asked.view == "heat")
    add_pictures(connection, panels["quantiles"].rows, TileStyle(88))
    return panels | {"problem": problem}


def tables(connection: Connection, asked: Settings, layer: Row) -> Context:
    facets = fetch(connection, asked.sql("facet_inputs", layer, k=1))
    shown = table_panels(layer | {"is_explained": bool(facets.rows)})
    found = fetch_all(connection, **{name: asked.sql(name, layer) for name in shown})
    return {"tables": [(name, panel.title, panel.about, panel.columns, found[name]) for name, panel in shown.items()]}


def labels(connection: Connection, asked: Settings, layer: Row) -> Context:
    categories = fetch(connection, categories_of(layer["dataset"]))
    panels, groups = {"categories": categories}, asked.groups
    if categories.rows:
        panels |= fetch_all(
            connection,
            preferred=asked.sql("preferred", layer),
            common=asked.sql("common", layer, n=LABELS),
            under=f"{asked.sql('under', layer)}\nWHERE peaks_on > 0 ORDER BY peaks_on DESC, category LIMIT {LABELS}",
        )
        groups = groups or [row["category"] for row in panels["preferred"].rows or panels["common"].rows][:GROUPS]
    return panels | fetch_all(
        connection,
        histogram=asked.sql("histogram", layer, groups=groups, bins=BINS),
        shares=asked.sql("shares", layer, groups=groups) if groups else None,
    )


def neighbours(connection: Connection, asked: Settings, layers: list[Row], layer: Row | None) -> Context:
    """`layer` is None if no scan holds it."""
    # Weights of different branches cannot be compared, so each branch gets its turn.
    turn = f"row_number() OVER (PARTITION BY layer, branch ORDER BY rank{'' if asked.sign == 'positive' else ' DESC'})"
    own = layer or {"scan": asked.scan}
    has_weights = not layer or (layer["is_inception5h"] is not None and layer["basis"] == "channels")
    panels = fetch_all(
        connection,
        similar=asked.sql("similar", layer) if layer else None,
        inputs=asked.sql("inputs", own) if has_weights else None,
        readers=f"{asked.sql('readers', own)}\nORDER BY {turn}, branch LIMIT {NEIGHBOURS}" if has_weights else None,
    )
    rows = [row for panel in panels.values() for row in panel.rows]
    scan = rows[0]["scan"] if rows else ""
    scanned = [row["layer"] for row in layers if row["scan"] == scan]
    return panels | {"crops": add_crops(connection, rows, scan, scanned, size=80)}


def unscanned(connection: Connection, asked: Settings, layers: list[Row], error: str) -> Context:
    """The weights know units of layers that no scan holds."""
    panels = neighbours(connection, asked, layers, None)
    rows = panels["inputs"].rows + panels["readers"].rows
    if not rows:
        raise UserError(error)
    unit = find_model_unit(connection, asked.unit, rows[0]["scan"])
    if unit.layer_id is not None:
        raise UserError(error)  # The layer is there, so something else is wrong, such as which scan is meant.
    note = f"FROM notes WHERE scan = {as_sql(unit.scan)} AND layer = {as_sql(unit.layer)} AND channel = {unit.channel}"
    shown = {"unit": str(unit), "name": unit.layer, "scan": unit.scan, "note": fetch(connection, note)}
    return panels | vars(asked) | shown | {"template": "unscanned.html"}
