"""The SQL editor: the answer as a table or a sheet, and downloads."""

import io
import time
from dataclasses import dataclass, field, replace
from typing import Any

from actdb.errors import UserError
from actdb.explorer.panels import Args, choice, inline_pictures, page_message
from actdb.index.connection import Connection, plain_errors
from actdb.index.formats import write_csv, write_json
from actdb.index.questions import Result
from actdb.index.sandbox import ask_to_read, whole_result
from actdb.render.charts import chart_for
from actdb.render.crops import TileStyle
from actdb.render.excerpts import names_passages, read_excerpts
from actdb.render.sheet_files import PNG, data_uri
from actdb.render.sheets import Sheet, SheetOptions, short_number
from actdb.render.table import cell_text
from actdb.render.tiles import Row, peak_prefix, read_tiles, unit_in

MAX_TILES = 200
MAX_CELLS = 50_000
MAX_CELL_LETTERS = 1_000
MAX_TABLE_LETTERS = 5_000_000
MAX_DOWNLOAD_ROWS = 1_000_000
MAX_DOWNLOAD_BYTES = 200_000_000
PEAK_COLUMNS = ({"peak_x", "peak_y"}, {"peak_row", "peak_col"}, {"max_row", "max_col"}, {"min_row", "min_col"})


@dataclass
class Answer:
    names: list[str]
    count: int
    is_cut: bool
    seconds: float
    views: list[str]  # Those that suit these columns.
    view: str
    has_both_poles: bool
    table: list[list[Row]] = field(default_factory=list)
    tiles: list[Row] = field(default_factory=list)
    chart: str = ""
    drawn: int = 0
    problem: str = ""


def answer(connection: Connection, args: Args, max_rows: int) -> Answer:
    started = time.perf_counter()
    names, values, is_cut = first_rows(connection, args["sql"], max_rows)
    columns = [name.lower() for name in names]
    rows = [dict(zip(columns, row, strict=True)) for row in values]
    peaks = [pair <= set(columns) for pair in PEAK_COLUMNS]
    has_text = names_passages(rows)
    names_images = bool(rows) and not {"image_key", "file_name"}.isdisjoint(columns)
    chart = chart_for(columns) if rows else None
    fits = {
        "table": True,
        "sheet": (names_images and any(peaks)) or has_text,
        "whole": names_images or has_text,
        "chart": chart,
    }
    views = [view for view, is_fit in fits.items() if is_fit]
    is_ranking = "sheet" in views and (not has_text or not {"peak_start", "position"}.isdisjoint(columns))
    view = args["view"] if args.get("view") in views else "sheet" if is_ranking else "table"
    shown = Answer(names, len(rows), is_cut, time.perf_counter() - started, views, view, has_both_poles(columns))
    try:
        if view == "table":
            fill_table(shown, columns, values, rows)
        elif chart and view == "chart":
            shown.drawn = min(len(rows), chart.rows_per_page)
            shown.chart = data_uri(chart.draw(rows[: shown.drawn], "", ""), lossless=True)
        elif has_text:
            fill_excerpts(shown, connection, rows[:MAX_TILES], pole_of(args, columns))
        else:
            fill_sheet(shown, connection, rows[:MAX_TILES], pole_of(args, columns))
    except UserError as error:
        shown.problem = str(error)
    return shown


def first_rows(connection: Connection, sql: str, max_rows: int) -> tuple[list[str], list[tuple[Any, ...]], bool]:
    try:
        with plain_errors():
            found = ask_to_read(connection, sql).rows()
            names = found.names
            most = min(max_rows, max(MAX_CELLS // len(names), 1))
            values = found.take(most + 1)
    except UserError as error:
        raise UserError(located(error)) from None
    return names, values[:most], len(values) > most


def located(error: UserError) -> str:
    """An editor is the one place where DuckDB's pointer into the SQL helps."""
    whole = str(error.__cause__ or error)
    return (whole if whole.startswith(("Parser", "Binder", "Catalog")) else page_message(error))[: 4 * MAX_CELL_LETTERS]


def has_both_poles(columns: list[str]) -> bool:
    return [pair <= set(columns) for pair in PEAK_COLUMNS] == [False, False, True, True] or {
        "max_position",
        "min_position",
    } <= set(columns)


def pole_of(args: Args, columns: list[str]) -> str | None:
    return choice(args, "pole", "max", "min") if has_both_poles(columns) else None


def short_text(value: Any) -> str:
    is_long = isinstance(value, str | bytes | list) and len(value) > MAX_CELL_LETTERS
    text = cell_text(value[: MAX_CELL_LETTERS + 1] if is_long else value)
    return text if len(text) <= MAX_CELL_LETTERS else text[:MAX_CELL_LETTERS] + "…"


def unit_of(row: Row) -> str | None:
    unit = unit_in(row)
    return unit and f"{unit[0][:MAX_CELL_LETTERS]}:{unit[1]}"


def fill_table(shown: Answer, columns: list[str], values: list[tuple[Any, ...]], rows: list[Row]) -> None:
    letters = 0
    for line, row in zip(values, rows, strict=True):
        scan = row["scan"][:MAX_CELL_LETTERS] if isinstance(row.get("scan"), str) else None
        cells = []
        for name, value in zip(columns, line, strict=True):
            kind = "null" if value is None else "number" if type(value) in (int, float) else "text"
            cell: Row = {"text": short_text(value), "kind": kind}
            if name == "channel" and (unit := unit_of(row)):
                cell["link"] = "unit", {"unit": unit, "scan": scan}
            elif name in ("image_key", "passage_key") and type(value) is int:
                cell["link"] = name.removesuffix("_key"), {"key": value, "scan": scan, "unit": unit_of(row)}
            cells.append(cell)
            letters += len(cell["text"])
        shown.table.append(cells)
        if letters > MAX_TABLE_LETTERS and len(shown.table) < shown.count:
            shown.count, shown.is_cut = len(shown.table), True
            return


def fill_excerpts(shown: Answer, connection: Connection, rows: list[Row], pole: str | None) -> None:
    shown.drawn = len(rows)
    for excerpt in read_excerpts(connection, rows, pole):
        shown.tiles.append(
            {"excerpt": replace(excerpt, row={}, value=None), "scan": excerpt.scan, "unit": unit_of(excerpt.row)}
            | {"caption": "" if excerpt.value is None else short_number(excerpt.value)[:20]}
            | {"pole": "min" if "min" in (excerpt.row.get("pole"), pole) else "max"}
        )


def fill_sheet(shown: Answer, connection: Connection, rows: list[Row], pole: str | None) -> None:
    whole = shown.view == "whole"
    tiles = read_tiles(connection, rows, pole, whole)
    pictures, shown.problem = inline_pictures(connection, tiles, TileStyle(256 if whole else 128, whole=whole))
    shown.drawn = len(tiles)
    for rank, (tile, picture) in enumerate(zip(tiles, pictures, strict=True), 1):
        is_low = "min" in (tile.row.get("pole"), peak_prefix(tile.row, pole, whole))
        shown.tiles.append(
            {name: tile.image[name] for name in ("image_key", "file_name", "categories")}
            | {"rank": short_text(tile.row.get("rank", rank)), "picture": picture, "scan": tile.scan}
            | {"caption": "" if tile.value is None else short_number(tile.value)[:20]}
            | {"unit": unit_of(tile.row), "pole": "min" if is_low else "max"}
        )


def download(connection: Connection, args: Args) -> tuple[str, bytes]:
    suffix = choice(args, "format", "csv", "json", "parquet", "png")
    result = ask_to_read(connection, args.get("sql", ""))
    file = io.BytesIO()
    if suffix == "png":
        write_picture(result, args, file)
    elif suffix == "parquet":
        from pyarrow.parquet import write_table

        write_table(whole_result(result, MAX_DOWNLOAD_ROWS).arrow(), file, compression="zstd")
    else:
        text = io.TextIOWrapper(file, encoding="utf-8", newline="")
        (write_csv if suffix == "csv" else write_json)(whole_result(result, MAX_DOWNLOAD_ROWS), text)
        text.detach()
    if file.tell() > MAX_DOWNLOAD_BYTES:
        raise UserError(f"A download is at most {MAX_DOWNLOAD_BYTES // 10**6} MB. Use `actdb query SQL -o FILE`.")
    return f"result.{suffix}", file.getvalue()


def write_picture(result: Result, args: Args, file: io.BytesIO) -> None:
    """The rows that the page draws, laid out as `actdb sheet` does it."""
    columns = [name.lower() for name, _ in result.columns()]
    chart = chart_for(columns)
    most = chart.rows_per_page if chart else MAX_TILES
    options = SheetOptions(pole_of(args, columns), whole=args.get("view") == "whole", per_page=most)
    sheet = Sheet(result.connection, result.select("*", f"LIMIT {most}").sql, {}, options)
    sheet.title = sheet.usual_title(args["sql"], {})
    sheet.picture(1).save(file, **PNG)
