"""The parts of a page. Each is one statement, and the SQL that it shows is the very text that was run."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from typing import Any

from actdb.errors import UserError
from actdb.index.connection import Connection, cursor, plain_errors, records
from actdb.queries.catalog import Parameter
from actdb.render.crops import TileStyle, draw_tiles
from actdb.render.excerpts import names_passages, read_excerpts
from actdb.render.heat import with_maps
from actdb.render.sheet_files import data_uri
from actdb.render.tiles import Row, Tile, read_tiles

Args = Mapping[str, str]
Context = dict[str, Any]

THREADS = 3
BEYOND_EDGE = (138, 140, 146)  # Glares in neither the light theme nor the dark.
PLACE_COLUMNS = ("image_key", "scan", "layer", "channel", "peak_x", "peak_y")


@dataclass
class Panel:
    sql: str
    rows: list[Row] = field(default_factory=list)
    error: str = ""

    def required(self) -> list[Row]:
        """For the panel without which there is no page."""
        if self.error:
            raise UserError(self.error)
        return self.rows


def fetch(connection: Connection, sql: str) -> Panel:
    """A panel that fails says why in its place, and the rest of the page stands."""
    try:
        with plain_errors(), cursor(connection) as own:
            return Panel(sql, records(own, sql))
    except UserError as error:
        return Panel(sql, error=page_message(error))


def page_message(error: UserError) -> str:
    """DuckDB's advice on memory is to change settings, which a page cannot."""
    if str(error).startswith("Out of Memory"):
        return "Stopped at the memory limit. Ask for less, run it with `actdb query SQL`, or serve with more --memory."
    return str(error)


def fetch_all(connection: Connection, **statements: str | None) -> dict[str, Panel]:
    """Side by side, since DuckDB binds a statement on one core. None gives an empty panel."""
    with ThreadPoolExecutor(THREADS) as pool:
        panels = pool.map(lambda sql: fetch(connection, sql) if sql else Panel(""), statements.values())
        return dict(zip(statements, panels, strict=True))


def argument(args: Args, name: str, type_name: str, default: Any = None) -> Any:
    """A value from the address, read as the command line would read it."""
    text = args.get(name, "")
    value = Parameter(name, type_name, None, "").read(text) if text.strip() else default
    return [item.strip() for item in value or []] if type_name == "VARCHAR[]" else value


def count(args: Args, name: str, default: int, most: int) -> int:
    value: int = argument(args, name, "BIGINT", default)
    if not 1 <= value <= most:
        raise UserError(f"{name} must be from 1 to {most:,}, not {value}.")
    return value


def choice(args: Args, name: str, *choices: str) -> str:
    """The first is the default."""
    value = args.get(name) or choices[0]
    if value not in choices:
        raise UserError(f"{name} is one of {', '.join(choices)}, not {value!r}.")
    return value


def add_pictures(connection: Connection, rows: list[Row], style: TileStyle, heat: bool = False) -> str:
    """Give each row of a ranking its `picture`, or its `excerpt`. Returns what kept any from being drawn."""
    if names_passages(rows):
        for row, excerpt in zip(rows, read_excerpts(connection, rows), strict=True):
            row["excerpt"] = replace(excerpt, row={})
        return ""
    tiles = read_tiles(connection, [{name: row[name] for name in PLACE_COLUMNS} for row in rows])
    if heat:
        tiles = with_maps(connection, tiles)
        for row, tile in zip(rows, tiles, strict=True):
            row["scale"] = tile.heat and tile.heat["scale"]
    pictures, problem = inline_pictures(connection, tiles, style)
    for row, picture in zip(rows, pictures, strict=True):
        row["picture"] = picture
    return problem


def inline_pictures(connection: Connection, tiles: list[Tile], style: TileStyle) -> tuple[list[str], str]:
    """Pictures travel inside their page, so that no address names a file and none can go stale."""
    problem, style = "", replace(style, beyond=BEYOND_EDGE)
    try:
        pictures = draw_tiles(connection, tiles, style) if tiles else []
    except UserError as error:
        pictures, problem = draw_tiles(connection, tiles, replace(style, originals=False)), str(error)
    return [data_uri(picture) for picture in pictures], problem
