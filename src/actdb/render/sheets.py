"""A query's rows as a sheet: titled, captioned and paged."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from PIL import Image

from actdb.errors import UserError
from actdb.index.connection import Connection
from actdb.index.labels import have_objects
from actdb.index.places import scan_models, unit_notes
from actdb.index.questions import ask
from actdb.messages import say
from actdb.queries.catalog import NAME
from actdb.render.charts import chart_for
from actdb.render.crops import TileStyle, draw_tiles
from actdb.render.excerpts import Excerpt, names_passages, read_excerpts
from actdb.render.layout import Caption, Page, draw_page
from actdb.render.table import cell_text
from actdb.render.text_layout import draw_text_page
from actdb.render.tiles import Row, Tile, read_tiles, unit_in

MAX_ROWS = 10_000
MAX_PAGE_PIXELS = 200_000_000
MAX_PAGE_SIDE = 60_000
MOST_LINES, MOST_PIECES = 1_000, 30_000  # On a page of text.


@dataclass(frozen=True)
class SheetOptions:
    """The options of `actdb sheet`. None picks what suits the kind of sheet."""

    pole: str | None = None
    columns: int | None = None
    tile: int | None = None
    crop: float = TileStyle.crop
    whole: bool = False
    outline: bool = False
    title: str | None = None
    row_by: str | None = None
    per_page: int | None = None
    unique: bool = False
    heat: bool = False

    def __post_init__(self) -> None:
        for name, low, high in (("columns", 1, 200), ("tile", 32, 2048), ("crop", 0.01, 4), ("per_page", 1, MAX_ROWS)):
            value = getattr(self, name)
            if value is not None and not low <= value <= high:
                raise UserError(f"{name.replace('_', '-')} must be from {low} to {high}, not {value}.")


class Sheet:
    """The rows are read and checked at once. Pictures are drawn a page at a time."""

    def __init__(self, connection: Connection, question: str, params: Mapping[str, Any], options: SheetOptions) -> None:
        self.connection, self.options = connection, options
        names, self.rows = fetch_rows(connection, question, params)
        self.chart = chart_for(names)
        self.style = TileStyle(
            options.tile or (256 if options.whole else 128), options.crop, options.whole, options.outline
        )
        self.columns = options.columns or (4 if options.whole else 8)
        self.row_by: str | None = options.row_by or next(
            (name for name in ("quantile", "facet") if name in names), None
        )
        if self.row_by and self.row_by not in names:
            raise UserError(f"There is no column {self.row_by} to make rows by. This query gives: {', '.join(names)}.")
        if options.pole and any(row.get("pole", options.pole) != options.pole for row in self.rows):
            raise UserError(f"These rows are not of the {options.pole} pole. Ask the query for it: pole={options.pole}")
        self.tiles: list[Tile] = []
        self.excerpts: list[Excerpt] = []
        if not self.chart:
            (self.read_passages if names_passages(self.rows) else self.read_images)()

        usual = self.chart.rows_per_page if self.chart else self.columns * 10
        self.per_page = options.per_page or (usual if not self.excerpts else 12 if options.whole else 60)
        self.pages = -(-len(self.rows) // self.per_page)
        self.notes = unit_notes(connection)
        self.units = list(dict.fromkeys(map(self.unit_name, self.rows)))
        self.title = options.title if options.title is not None else self.usual_title(question, params)
        self.subtitle = self.provenance()

    def read_passages(self) -> None:
        excerpts = read_excerpts(self.connection, self.rows, self.options.pole)
        self.excerpts = self.without_copies(excerpts, [excerpt.passage for excerpt in excerpts])

    def read_images(self) -> None:
        options, tiles = self.options, read_tiles(self.connection, self.rows, self.options.pole, self.options.whole)
        self.tiles = self.without_copies(tiles, [tile.image for tile in tiles])
        if options.outline and not have_objects(self.connection, {tile.image["image_key"] for tile in self.tiles}):
            say("There is nothing to outline: these images have no boxes or masks. COCO or YOLO labels have them.")
        if options.heat:
            from actdb.render.heat import with_maps  # With NumPy.

            self.tiles = with_maps(self.connection, self.tiles)

    def without_copies[Cell: (Tile, Excerpt)](self, cells: list[Cell], inputs: list[Row]) -> list[Cell]:
        """If that was asked for. An input may still come once for each unit, pole and row of the sheet."""
        firsts: dict[object, Cell] = {}
        columns: list[str] = ["scan", "layer", "channel", "pole", self.row_by or "pole"]
        for place, (cell, source) in enumerate(zip(cells, inputs, strict=True)):
            parts: list[str] = [str(cell.row.get(name)) for name in columns]
            firsts.setdefault((source["sha256"], *parts) if self.options.unique else place, cell)
        self.rows = [cell.row for cell in firsts.values()]
        return list(firsts.values())

    @property
    def cells(self) -> Sequence[Tile | Excerpt]:
        return self.tiles or self.excerpts

    @property
    def scale(self) -> float | None:
        """The value at either end of the colours, if all share one."""
        scales = {tile.heat["scale"] for tile in self.tiles if tile.heat} | {each.scale for each in self.excerpts}
        return scales.pop() if len(scales) == 1 else None

    def unit_name(self, row: Row) -> str:
        if "layer" not in row or "channel" not in row:
            return ""
        note = self.notes.get((str(row.get("scan")), row["layer"], row["channel"]))
        return f"{row['layer']}:{row['channel']}" + (f" ({note})" if note else "")

    def usual_title(self, question: str, params: Mapping[str, Any]) -> str:
        unit = self.units[0] if len(self.units) == 1 else ""
        poles = {str(row.get("pole", self.options.pole)) for row in self.rows} & {"max", "min"}
        is_saved = NAME.fullmatch(question.strip().lower())
        asked = question.strip().replace("_", " ") if is_saved else "" if unit else " ".join(question.split())
        settings = (
            f"{name} {', '.join(map(str, value)) if isinstance(value, list | tuple) else value}"
            for name, value in params.items()
            if name not in ("k", "pole", "scan", "run") and not (name == "unit" and unit)
        )
        pole = f"{poles.pop()} pole" if len(poles) == 1 else ""
        return " · ".join(part for part in (unit, asked, *settings, pole) if part)

    def provenance(self) -> str:
        models = scan_models(self.connection)
        scans = dict.fromkeys([cell.scan for cell in self.cells] or (str(row.get("scan")) for row in self.rows))
        parts = [f"run {run}" for run in dict.fromkeys(str(row["run"]) for row in self.rows if "run" in row)]
        for scan in (models[name] for name in scans if name in models):
            warning = ", weights are not inception5h" if scan["is_inception5h"] is False else ""
            parts.append(f"scan {scan['name']} ({scan['model']}{warning})")
        if any(unit_in(each.row) and not each.has_map for each in self.excerpts):
            parts.insert(0, "only peaks are shaded, as the other tokens' values were not kept")
        if self.is_one_tie:
            parts.insert(0, "all values are equal, so the order means nothing")
        return " · ".join(parts)

    @property
    def is_one_tie(self) -> bool:
        """As for a unit whose value never varies."""
        values = [cell.value for cell in self.cells]
        is_ranking = len(values) > 1 and "rank" in self.rows[0] and isinstance(values[0], float)
        return is_ranking and all(value == values[0] for value in values)

    def caption(self, place: int, cell: Tile | Excerpt) -> Caption:
        if isinstance(cell, Excerpt):
            name, labels = cell.passage["document"], cell.source
        else:
            name, categories = cell.image["file_name"], cell.image["categories"]
            labels = name if categories is None else ", ".join(categories) or "(no objects)"
            labels = f"(no map) {labels}" if self.options.heat and not cell.heat else labels
        return Caption(
            rank=f"#{cell.row.get('rank', place + 1)}",
            value="" if cell.value is None else short_number(cell.value),
            unit=self.unit_name(cell.row) if len(self.units) > 1 else "",
            labels=labels,
            file_name=name,
            group=f"{self.row_by} {cell_text(cell.row[self.row_by])}" if self.row_by else "",
        )

    def span(self, number: int) -> range:
        if not 1 <= number <= self.pages:
            raise UserError(f"There is no page {number}: the sheet has {self.pages}.")
        return range(len(self.rows))[(number - 1) * self.per_page : number * self.per_page]

    def subtitle_of(self, number: int) -> str:
        return " · ".join(filter(None, (self.subtitle, f"page {number} of {self.pages}" if self.pages > 1 else "")))

    def page(self, number: int) -> Page[Any]:
        """A page of crops or excerpts, before it is laid out. The first is 1."""
        span = self.span(number)
        cells = [self.cells[place] for place in span]
        drawn = draw_tiles(self.connection, [self.tiles[place] for place in span], self.style) if self.tiles else cells
        captioned = list(zip(drawn, map(self.caption, span, cells, strict=True), strict=True))
        has_legend = bool(self.excerpts) or any(tile.heat for tile in self.tiles)
        return Page(self.title, self.subtitle_of(number), captioned, has_legend, self.scale)

    def picture(self, number: int) -> Image.Image:
        span = self.span(number)
        if self.chart:
            return self.chart.draw([self.rows[place] for place in span], self.title, self.subtitle_of(number))
        if self.excerpts:
            pieces = sum(len(self.excerpts[place].pieces) for place in span)
            if len(span) > MOST_LINES or (self.options.whole and pieces > MOST_PIECES):
                raise UserError("A page would be too large to hold. Use a smaller --per-page, or write .html.")
            return draw_text_page(self.page(number), self.options.whole)
        pitch = self.style.size * 1.3
        longest_side = pitch * max(min(self.columns, len(span)), len(span) / self.columns)
        if len(span) * pitch**2 > MAX_PAGE_PIXELS or longest_side > MAX_PAGE_SIDE:
            raise UserError("A page would be too large to hold. Use a smaller --tile or --per-page.")
        return draw_page(self.page(number), self.columns, self.style.size)


def fetch_rows(connection: Connection, question: str, params: Mapping[str, Any]) -> tuple[list[str], Sequence[Row]]:
    found = ask(connection, question, params).rows()
    names = [name.lower() for name in found.names]
    rows = found.take(MAX_ROWS + 1)
    if len(rows) > MAX_ROWS:
        raise UserError(f"The query gives more than the {MAX_ROWS:,} rows that a sheet can show. Add a LIMIT, or k.")
    if not rows:
        raise UserError(
            "The query gives no rows, so there is nothing to draw. A unit has no peak in an input where it is silent, "
            "and none at the min pole if it sinks to a floor, as after a ReLU."
        )
    return names, [dict(zip(names, row, strict=True)) for row in rows]


def short_number(value: Any) -> str:
    if not isinstance(value, float):
        return cell_text(value)
    return f"{value:.0f}" if abs(value) >= 1000 else f"{value:#.4g}"
