"""The pieces of a report. Each is a query's answer, with the SQL that gave it or the reason why there is none."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from actdb.errors import UserError
from actdb.index.connection import Connection, Refusal, plain_message, records
from actdb.index.shown_sql import call
from actdb.messages import input_noun
from actdb.render.excerpts import visible_token
from actdb.render.panels import PANELS, UnitPanel
from actdb.render.panels import Column as Described
from actdb.render.sheet_files import templates
from actdb.render.sheets import Sheet, SheetOptions

Row = dict[str, Any]


@dataclass(frozen=True)
class Cell:
    text: str
    is_number: bool = False
    bar: float | None = None  # From -1 to 1.
    aside: str = ""
    mark: str = ""  # A verdict, which colours the cell.


Column = Callable[[Row, Sequence[Row]], Cell]  # Given a row, and all of them.


@dataclass
class Exhibit:
    title: str
    text: str
    sql: str = ""
    rows: list[Row] = field(default_factory=list)
    headings: list[str] = field(default_factory=list)
    cells: list[list[Cell]] = field(default_factory=list)
    pictures: str = ""  # Markup.
    missing: str = ""
    is_half: bool = False

    def tabulate(self, columns: Mapping[str, Column], rows: Sequence[Row] | None = None) -> Exhibit:
        rows = self.rows if rows is None else rows
        self.headings = list(columns)
        self.cells = [[column(row, rows) for column in columns.values()] for row in rows]
        return self


@dataclass(frozen=True)
class Section:
    anchor: str
    title: str
    text: str
    exhibits: list[Exhibit] = field(default_factory=list)
    missing: str = ""


@dataclass(frozen=True)
class Subject:
    """The unit that a report is about. `scan` is its row in the store, and `layer` its row in the view layers."""

    connection: Connection
    scan: Row
    unit: str
    layer: Row

    @property
    def noun(self) -> str:
        return input_noun(self.scan["kind"])

    @property
    def has_grid(self) -> bool:
        return self.layer["centres"] in ("exact", "even")

    def panel(self, name: str, **arguments: Any) -> str:
        return PANELS[name].sql(self.layer, self.unit, **arguments)

    def table(self, panel: UnitPanel) -> Exhibit:
        def column(of: Described) -> Column:
            kinds: dict[str, Column] = {"text": words(of.name), "token": token(of.name), "unit": unit_name}
            return kinds.get(of.shows) or (barred if of.bar else number)(of.name, of.shows)

        exhibit = self.ask(panel.title, panel.about, panel.sql(self.layer, self.unit), is_half=True)
        return exhibit.tabulate({each.heading: column(each) for each in panel.columns})

    def call(self, query: str, *required: Any, **named: Any) -> str:
        named.setdefault("scan", self.scan["name"])
        return call(query, self.unit, *required, **named)

    def ask(self, title: str, text: str, sql: str, is_half: bool = False) -> Exhibit:
        """A saved query that lacks something says what, and which ingest adds it."""
        exhibit = Exhibit(title, text, sql, is_half=is_half)
        try:
            exhibit.rows = records(self.connection, sql)
            exhibit.missing = "" if exhibit.rows else "The query gives no rows."
        except Refusal as error:
            exhibit.missing = plain_message(error)
        return exhibit

    def draw(self, title: str, text: str, sql: str, **options: Any) -> Exhibit:
        exhibit = self.ask(title, text, sql)
        if exhibit.rows:
            try:
                sheet = Sheet(self.connection, sql, {}, SheetOptions(title=self.unit, **options))
                exhibit.pictures = templates().get_template("tiles.html").module.pages(sheet)
            except UserError as error:
                exhibit.missing = str(error)
        return exhibit


def proper_tops(shares: Sequence[Row]) -> dict[int, int]:
    """The k's worth showing, of rows from label_shares, and how many images each holds: fewer if few have a peak."""
    sizes = {k: max(row["top_images"] for row in shares if row["k"] == k) for k in sorted({row["k"] for row in shares})}
    everything = max((row["checked_images"] for row in shares), default=0)
    first_k = {size: k for k, size in reversed(sizes.items())}
    return {k: size for k, size in sizes.items() if first_k[size] == k and 0 < size < everything}


def figure(value: float | None, pattern: str = "") -> str:
    """Without a pattern, about four digits, since models' scales differ by powers of ten."""
    if value is None:
        return "–"
    usual = ",.0f" if isinstance(value, int) or abs(value) >= 1000 else ".1f" if abs(value) >= 10 else "#.3g"
    return format(value, pattern or usual).replace("-", "−")


def words(name: str) -> Column:
    return lambda row, _: Cell("–" if row[name] is None else str(row[name]))


def token(name: str) -> Column:
    return lambda row, _: Cell(visible_token(row[name]))


def number(name: str, pattern: str = "") -> Column:
    return lambda row, _: Cell(figure(row[name], pattern), True)


def barred(name: str, pattern: str = "", full: float | None = None, beside: str = "") -> Column:
    """With a bar, which is full at `full`, or else at the largest of this column and the one `beside` it."""

    def cell(row: Row, rows: Sequence[Row]) -> Cell:
        largest = full or max(abs(other[column] or 0) for other in rows for column in (name, beside or name)) or 1
        return Cell(figure(row[name], pattern), True, (row[name] or 0) / largest)

    return cell


def rank(name: str = "rank") -> Column:
    return lambda row, _: Cell(figure(row[name]), True, aside=f"of {row['out_of']}")


def unit_name(row: Row, _: Sequence[Row]) -> Cell:
    return Cell(f"{row['layer']}:{row['channel']}", aside=row["note"] or "")
