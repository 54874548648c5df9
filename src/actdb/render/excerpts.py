"""Reading a result's rows as excerpts: which passage each one means, its peak, and how to shade each token."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple
from unicodedata import bidirectional

from actdb.errors import UserError
from actdb.index.connection import Connection
from actdb.index.documents import passages_by_key
from actdb.index.maps import maps_of
from actdb.messages import printable
from actdb.render.tiles import POLES, Row, unit_in, whole_number

EMOJI = range(0x1F000, 0x1FB00)
MARKS = {"\r\n": "↵", "\n": "↵", "\r": "↵", "\t": "→"}


class Piece(NamedTuple):
    """A token, or the tokens that share a character. `share` is its value's part of the scale, from -1 to 1."""

    text: str
    value: float | None
    share: float
    ends_line: bool


@dataclass
class Excerpt:
    row: Row
    passage: Row
    position: int | None
    value: Any
    values: Sequence[float | None] = ()  # For each token. Without a map, only the peak's is known.
    has_map: bool = False
    scale: float = 0
    pieces: list[Piece] = field(default_factory=list)
    peak: int | None = None  # Which piece.

    @property
    def scan(self) -> str:
        return str(self.passage["scan"])

    @property
    def source(self) -> str:
        categories = self.passage["categories"]
        return self.passage["document"] + (f" · {', '.join(categories)}" if categories else "")

    @property
    def needs_browser(self) -> bool:
        letters = set(self.passage["text"])
        return any(bidirectional(letter) in ("R", "AL") or ord(letter) in EMOJI for letter in letters)

    def around(self, before: int, after: int) -> tuple[list[Piece], list[Piece]]:
        """Some pieces ahead of the peak, and the peak with some behind it. With no peak, the passage's start."""
        if self.peak is None:
            return [], self.pieces[: after + 1]
        return self.pieces[max(0, self.peak - before) : self.peak], self.pieces[self.peak : self.peak + after + 1]


def names_passages(rows: Sequence[Row]) -> bool:
    return any(row.get("passage_key") is not None for row in rows)


def position_column(columns: Collection[str], pole: str | None) -> str | None:
    if pole not in (None, *POLES):
        raise UserError(f"The pole is max or min, not {pole!r}.")
    present = [name for name in (f"{pole}_position", "position", "peak_start") if name in columns]
    present = present or [name for name in ("max_position", "min_position") if name in columns and pole is None]
    if present == ["max_position", "min_position"]:
        raise UserError("These rows hold both peaks. Say which to draw with --pole max or --pole min.")
    return present[0] if present else None


def read_excerpts(connection: Connection, rows: Sequence[Row], pole: str | None = None) -> list[Excerpt]:
    if not all(row["passage_key"] is not None for row in rows):
        raise UserError("Some of these rows name no passage. A sheet draws passages or images, not both.")
    keys = [whole_number(row, "passage_key") for row in rows]
    held = defaultdict(list)
    for passage in passages_by_key(connection, set(keys)):
        held[passage["passage_key"]].append(passage)
    column = position_column(rows[0].keys(), pole)
    excerpts = [placed(row, key, held[key], column) for row, key in zip(rows, keys, strict=True)]

    wanted = [
        unit and (each.scan, *unit, key)
        for each, key in zip(excerpts, keys, strict=True)
        for unit in [unit_in(each.row)]
    ]
    maps = maps_of(connection, set(filter(None, wanted)))
    scales: dict[Any, float] = defaultdict(float)
    for excerpt, name in zip(excerpts, wanted, strict=True):
        excerpt.has_map = name in maps
        known = excerpt.value if isinstance(excerpt.value, float) else None
        tokens = range(len(excerpt.passage["token_ends"]))
        excerpt.values = (
            maps[name]["map"] if name in maps else [known if n == excerpt.position else None for n in tokens]
        )
        scales[name and name[:3]] = max([scales[name and name[:3]], *(abs(value or 0) for value in excerpt.values)])
    for excerpt, name in zip(excerpts, wanted, strict=True):
        excerpt.scale = scales[name and name[:3]]
        cut_pieces(excerpt)
    return excerpts


def placed(row: Row, key: int, held: list[Row], column: str | None) -> Excerpt:
    """A position means a token only in a known scan. Rows may leave that out where just one is possible."""
    held = [passage for passage in held if row.get("scan") in (None, passage["scan"])]
    if not held:
        raise UserError(
            f"The index has no passage with passage_key {key}{f' in scan {row["scan"]!r}' if row.get('scan') else ''}."
        )
    if held[1:] and unit_in(row):
        raise UserError(f"A sheet needs the column scan here, since passage {key} is in more than one scan.")
    passage, position = held[0], None if column is None or row[column] is None else whole_number(row, column)
    if column == "peak_start" and position is not None:
        position = bisect_left(passage["token_starts"], position - passage["char_start"])
    if position is not None and not 0 <= position < len(passage["token_ends"]):
        raise UserError(f"The {column} {row[str(column)]} is outside passage {key}.")
    prefix = column[:4] if column in ("max_position", "min_position") else ""
    return Excerpt(row, passage, position, row.get(f"{prefix}value"))


def cut_pieces(excerpt: Excerpt) -> None:
    """Tokens that share a character are shown as one, with the peak's value or else the one furthest from 0."""
    starts, ends, text = (excerpt.passage[name] for name in ("token_starts", "token_ends", "text"))
    firsts = [n for n in range(len(ends)) if n == 0 or starts[n] >= ends[n - 1]]
    for first, stop in zip(firsts, [*firsts[1:], len(ends)], strict=True):
        value = max(excerpt.values[first:stop], key=lambda value: abs(value or 0))
        if excerpt.position is not None and first <= excerpt.position < stop:
            excerpt.peak, value = len(excerpt.pieces), excerpt.values[excerpt.position]
        letters = text[starts[first] : ends[stop - 1]]
        share = (value or 0) / excerpt.scale if 0 < excerpt.scale < float("inf") else 0
        excerpt.pieces.append(Piece(visible(letters), value, share, letters.endswith("\n")))


def visible(text: str) -> str:
    """On one line, with marks for its breaks and tabs."""
    for letters, mark in MARKS.items():
        text = text.replace(letters, mark)
    return printable(text)


def visible_token(token: str) -> str:
    """Standing alone, where a space would not show."""
    return visible(token).replace(" ", "␣")
