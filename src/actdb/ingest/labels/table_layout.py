"""Finding the separator, the header and the rows of a table of files, however a spreadsheet saved it."""

import json
import re
from collections.abc import Iterator
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from actdb.errors import UserError, nearest
from actdb.ingest.labels.records import LabelOptions
from actdb.ingest.tables import HEADER_WITHIN_ROWS, SEPARATORS, Row, column_key, csv_rows, json_records, opened

KEYS_WITHIN_ROWS = 1000
SUFFIX = r"\.(jpe?g|jpe|jfif|png|webp|avif|tiff?|bmp|gif|hei[cf])"
PICTURE = re.compile(rf"{SUFFIX}$", re.IGNORECASE)
RUN_ON = re.compile(rf"{SUFFIX}[\s,;|](?!.*{SUFFIX}$)", re.IGNORECASE)
SPACED = re.compile(rf"(.+?{SUFFIX}|[^\s,;|]+(?= +\S+$)) +(\S.*)", re.IGNORECASE)  # A list such as "a.jpg 3".
# Column names without their case, spaces and punctuation. Of each kind, the earliest pattern that fits is taken.
FILE_COLUMNS = (
    "(image|img|picture|photo|file|rel|relative)?(file)?paths?",
    "(image|img)?file(name)?s?",
    "(image|img|picture|photo)(name)?s?|fname",
    "(image|img|picture|photo|file)(id|index)",
    "name",
    "id",
)
LABEL_COLUMNS = (
    "(label|class|category)names?",
    "labels?|class(es)?|categor(y|ies)",
    "tags?|choices?|target|species|breed|predictionstring",
    "(label|class|category)(id|index|idx)",
    "(label|class|category|tag)1",
)


@dataclass
class Layout:
    separator: str
    first_line: int
    header: list[str]  # Blank names if the file has no header.
    file_column: int
    other_columns: list[int]


def json_rows(path: Path) -> Iterator[Row]:
    """A JSON object on each line, as a table under a header of the first objects' keys."""

    def cell(value: object) -> str:
        return (
            "" if value is None else value.strip() if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        )

    header = list(dict.fromkeys(key for _, record in islice(json_records(path), KEYS_WITHIN_ROWS) for key in record))
    yield 0, header
    yield from ((line, [cell(record.get(key)) for key in header]) for line, record in json_records(path))


def rows_of(path: Path, separator: str, *, strict: bool = True) -> Iterator[Row]:
    if path.suffix.lower() == ".jsonl":
        yield from json_rows(path)
        return
    with opened(path) as file:
        # Spaces after a closing quote are all that the strict reader would otherwise refuse in a sound file.
        lines = (re.sub(r'" +(?=[,;\t\r\n]|$)', '"', line) for line in file)
        for line, cells in csv_rows(lines, separator, skipinitialspace=True, strict=strict):
            yield line, [cell.strip() for cell in cells]


def find_layout(path: Path, options: LabelOptions) -> Layout:
    """The header is the first row that names a column of files. Failing that, two columns explain themselves."""
    tops: dict[str, list[Row]] = {}
    for separator in SEPARATORS:
        tops[separator] = []
        # Split the wrong way, a sound file may not be.
        with nullcontext() if path.suffix.lower() == ".jsonl" else suppress(UserError):
            tops[separator].extend(islice(rows_of(path, separator, strict=False), HEADER_WITHIN_ROWS))
    file_names = (re.escape(column_key(options.file_column)),) if options.file_column else FILE_COLUMNS
    layouts = [layout for separator, top in tops.items() if (layout := layout_of(separator, top, file_names))]
    if not layouts and not options.file_column and all(map(is_spaced, tops["\t"])) and tops["\t"]:
        layouts = [Layout(" ", 1, ["", ""], 0, [1])]
    headed = [layout for layout in layouts if named_column(layout.header, file_names) is not None]
    if options.file_column and not headed:
        raise UserError(f"it has no header with a column {options.file_column!r} and another beside it.")
    if not layouts:
        raise UserError(
            'it needs a column of files and one of labels, under a header such as "file,label". '
            "If its columns have other names, give them with --file-column and --label-column."
        )
    return min(headed or layouts, key=lambda layout: layout.first_line)


def is_spaced(row: Row) -> bool:
    return len(row[1]) == 1 and bool(SPACED.fullmatch(row[1][0]))


def layout_of(separator: str, top: list[Row], file_names: tuple[str, ...]) -> Layout | None:
    layout = None
    above: list[str] = []
    for line, cells in top:
        filled = [column for column, cell in enumerate(cells) if cell]
        pictures = [column for column in filled if PICTURE.search(cells[column])]
        if pictures:
            if layout or len(filled) != 2 or len(pictures) != 1:
                break
            header = above if sum(map(bool, above)) == 2 and len(above) > filled[-1] else [""] * len(cells)
            return Layout(separator, line, header, pictures[0], [column for column in filled if column not in pictures])
        if len(filled) > 1 and (file_column := named_column(cells, file_names)) is not None:
            layout = Layout(
                separator, line + 1, cells, file_column, [column for column in filled if column != file_column]
            )
            if any(re.fullmatch("|".join(LABEL_COLUMNS), column_key(cell)) for cell in cells):
                break
        above = cells
    return layout


def named_column(header: list[str], patterns: tuple[str, ...]) -> int | None:
    for pattern in patterns:
        columns = [column for column, name in enumerate(header) if re.fullmatch(pattern, column_key(name))]
        if len(columns) > 1:
            raise UserError(
                f"the columns {header[columns[0]]!r} and {header[columns[1]]!r} mean the same. "
                "Keep one, or choose with --file-column or --label-column."
            )
        if columns:
            return columns[0]
    return None


def label_column_named(header: list[str], wanted: str) -> int:
    column = named_column(header, (re.escape(column_key(wanted)),))
    if column is None:
        raise UserError(f"it has no column called {wanted!r}. Nearest: {nearest(wanted, header)}.")
    return column


def data_rows(path: Path, layout: Layout) -> Iterator[Row]:
    width = max(layout.file_column, *layout.other_columns) + 1
    for line, cells in rows_of(path, layout.separator.strip(" ") or "\t"):
        if layout.separator == " ":
            if not (spaced := SPACED.fullmatch(" ".join(cells))):
                raise UserError(f"line {line} is not a picture's name, a space and its label, as the others are.")
            cells = [spaced[1], spaced[3]]
        if line < layout.first_line or cells == layout.header:
            continue
        if any(cells[width:]):
            raise UserError(
                f"line {line} has more cells than there are named columns. "
                "Write several labels in one cell, with ; between them, and put quotes around it."
            )
        cells += [""] * (width - len(cells))
        if not cells[layout.file_column]:
            raise UserError(f"line {line} names no file. Fill it in, or delete the row.")
        if RUN_ON.search(cells[layout.file_column]) and sum(map(bool, cells)) == 1:
            raise UserError(f"line {line} does not part its cells with {layout.separator!r}, as the others do.")
        yield line, cells
