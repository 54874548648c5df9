"""A CSV of files and their labels, or of files and a column of 0 and 1 for each category."""

import csv
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from actdb.errors import UserError
from actdb.ingest.labels.matching import Matcher
from actdb.ingest.labels.records import Entry, Reading, category_name
from actdb.messages import counted

Row = tuple[int, list[str]]  # A line's number and its cells.
Found = dict[str, list[str]]  # Files, as the table names them, to categories.

HEADER_WITHIN_ROWS = 50
PICTURE = re.compile(r"\.(jpe?g|png|webp|avif|tiff?|bmp|gif)$", re.IGNORECASE)
# Column names without their case, spaces and punctuation. Of each kind, the earliest pattern that fits is taken.
FILE_COLUMNS = (
    "(image|img|picture|photo|file|rel|relative)?(file)?paths?",
    "(image|img)?file(name)?s?",
    "(image|img|picture|photo)(name)?s?|fname",
    "(image|img|picture|photo|file)id",
    "name",
    "id",
)
LABEL_COLUMNS = (
    "(label|class|category)names?",
    "labels?|class(es)?|categor(y|ies)",
    "tags?|choices?|target|species|breed",
    "(label|class|category)(id|index|idx)",
)
LIST_COLUMNS = {"labels", "labelnames", "classes", "classnames", "categories", "categorynames", "tags", "choices"}
PROSE_COLUMNS = {"caption", "captions", "text", "description", "comment", "comments", "note", "notes", "prompt"}
BOX_COLUMNS = {"xmin", "x1", "bbox"}
BLANKS = {"", "-", "?", "n/a", "#n/a", "na", "nan", "null"}
NO_ROWS = "no row of it has both a file and a label."
FLAG_WORDS = {"true": True, "yes": True, "false": False, "no": False}


@dataclass
class Layout:
    separator: str
    first_line: int
    header: list[str]  # Blank names if the file has no header.
    file_column: int
    other_columns: list[int]


def read_table(path: Path, matcher: Matcher) -> Reading:
    layout = find_layout(path)
    label_column = named_column(layout.header, LABEL_COLUMNS)
    flag_columns = find_flag_columns(path, layout) if label_column is None else []
    if label_column is None and not flag_columns:
        label_column = only_other_column(layout)
    if label_column is None:
        categories = [category_name(layout.header[column]) for column in flag_columns]
        present, absent = read_flags(path, layout, dict(zip(flag_columns, categories, strict=True)))
        others = [layout.header[column] for column in layout.other_columns if column not in flag_columns]
        notes = [f"Each column of 0 and 1 is a category. Passed over: {', '.join(others)}."] * bool(others)
    else:
        present, absent = read_names(path, layout, label_column), {}
        categories = list(dict.fromkeys(category for found in present.values() for category in found))
        notes = [f"The labels are those of the column {layout.header[label_column]!r}."] * any(layout.header)
    if not present:
        raise UserError(NO_ROWS)
    if blank := len({cells[layout.file_column] for _, cells in data_rows(path, layout)} - present.keys()):
        notes.append(f"{counted(blank, 'picture')} with an empty label stayed unlabelled.")
    if BOX_COLUMNS.intersection(map(column_key, layout.header)):
        notes.append("Its boxes were not read. For those, export the labels as COCO or YOLO.")

    found = matcher.match(present)
    entries: dict[str, Entry] = defaultdict(Entry)
    for name, file_name in found.items():
        entry = entries[file_name]
        entry.unplaced += tuple(present[name])
        if label_column is None and len({*present[name], *absent[name]}) < len(categories):
            entry.checked = (*(entry.checked or ()), *absent[name])
    listed = len(present) - len(found) + len(entries)
    return Reading("CSV", dict.fromkeys(categories), dict(entries), listed, [path], notes)


def rows_of(path: Path, separator: str, *, strict: bool = True) -> Iterator[Row]:
    with path.open(encoding="utf-8-sig", newline="") as file:
        # Spaces after a closing quote are all that the strict reader would otherwise refuse in a sound file.
        lines = (re.sub(r'" +(?=[,;\t\r\n]|$)', '"', line) for line in file)
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)
        line = 1
        try:
            for row in reader:
                if any(cells := [cell.strip() for cell in row]):
                    yield line, cells
                line = reader.line_num + 1
        except csv.Error as error:
            raise UserError(f"line {line} has a quote out of place or an endless cell ({error}).") from None


def find_layout(path: Path) -> Layout:
    """The header is the first row that names a column of files. Failing that, two columns explain themselves."""
    tops: dict[str, list[Row]] = {}
    for separator in ",;\t|":
        tops[separator] = []
        with suppress(UserError):  # Split the wrong way, a sound file may not be.
            tops[separator].extend(islice(rows_of(path, separator, strict=False), HEADER_WITHIN_ROWS))
    layouts = [layout for separator, top in tops.items() if (layout := layout_of(separator, top))]
    if not layouts:
        raise UserError('it needs a column of files and one of labels, under a header such as "file,label".')
    return min(layouts, key=lambda layout: (named_column(layout.header, FILE_COLUMNS) is None, layout.first_line))


def layout_of(separator: str, top: list[Row]) -> Layout | None:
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
        if len(filled) > 1 and (file_column := named_column(cells, FILE_COLUMNS)) is not None:
            layout = Layout(
                separator, line + 1, cells, file_column, [column for column in filled if column != file_column]
            )
            if named_column(cells, LABEL_COLUMNS) is not None:
                break
        above = cells
    return layout


def column_key(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())


def named_column(header: list[str], patterns: tuple[str, ...]) -> int | None:
    for pattern in patterns:
        columns = [column for column, name in enumerate(header) if re.fullmatch(pattern, column_key(name))]
        if len(columns) > 1:
            raise UserError(f"the columns {header[columns[0]]!r} and {header[columns[1]]!r} mean the same. Keep one.")
        if columns:
            return columns[0]
    return None


def only_other_column(layout: Layout) -> int:
    names = [layout.header[column] for column in layout.other_columns]
    if len(names) > 1 or column_key(names[0]) in PROSE_COLUMNS:
        raise UserError(f'no column is called "label", only {", ".join(map(repr, names[:6]))}. Rename the one meant.')
    return layout.other_columns[0]


def data_rows(path: Path, layout: Layout) -> Iterator[Row]:
    width = max(layout.file_column, *layout.other_columns) + 1
    for line, cells in rows_of(path, layout.separator):
        if line < layout.first_line or cells == layout.header:
            continue
        if any(cells[max(width, len(layout.header)) :]):
            raise UserError(
                f"line {line} has more cells than there are columns. Put quotes around a cell that holds a separator."
            )
        cells += [""] * (width - len(cells))
        if not cells[layout.file_column]:
            raise UserError(f"line {line} names no file. Fill it in, or delete the row.")
        yield line, cells


def flag_of(cell: str) -> bool | None:
    try:
        return {0.0: False, 1.0: True}.get(float(cell))
    except ValueError:
        return FLAG_WORDS.get(cell.lower())


def find_flag_columns(path: Path, layout: Layout) -> list[int]:
    """The columns that mostly hold 0 and 1, if there are several. One alone must hold nothing else."""
    flags: Counter[int] = Counter()
    others: Counter[int] = Counter()
    for _, cells in data_rows(path, layout):
        for column in layout.other_columns:
            if cells[column].lower() not in BLANKS:
                (others if flag_of(cells[column]) is None else flags)[column] += 1
    if not flags and not others:
        raise UserError(NO_ROWS)
    columns = [column for column in layout.other_columns if flags[column] > others[column]]
    return columns if any(layout.header) and (len(columns) > 1 or not others) else []


def read_flags(path: Path, layout: Layout, categories: dict[int, str]) -> tuple[Found, Found]:
    """The categories that each file has, and those that it lacks. An empty cell is neither."""
    present: Found = {}
    absent: Found = {}
    for line, cells in data_rows(path, layout):
        for column, category in categories.items():
            if cells[column].lower() in BLANKS:
                continue
            flag = flag_of(cells[column])
            if flag is None:
                raise UserError(f"line {line} has {cells[column]!r:.60} under {category!r}. Write 0, 1 or nothing.")
            has, lacks = (found.setdefault(cells[layout.file_column], []) for found in (present, absent))
            (has if flag else lacks).append(category)
    return present, absent


def read_names(path: Path, layout: Layout, column: int) -> Found:
    """A comma parts labels only under a plural header, since it is also common within one: "tench, Tinca tinca"."""
    holds_lists = column_key(layout.header[column]) in LIST_COLUMNS
    present: Found = {}
    first_lines: dict[str, int] = {}
    for line, cells in data_rows(path, layout):
        cell = cells[column]
        if cell.startswith(("{", "[{")):
            raise UserError(f"line {line} has JSON for a label. Export the labels as COCO instead.")
        if cell.startswith("[") and cell.endswith("]"):  # As pandas writes a list. An empty one is "none of them".
            names = [name.strip().strip("'\"") for name in re.findall(r"""\s*'[^']*'|\s*"[^"]*"|[^,]+""", cell[1:-1])]
            present.setdefault(cells[layout.file_column], [])
        else:
            names = re.split("[;|,]" if holds_lists else "[;|]", cell)
        for name in map(category_name, names):
            if name.lower() not in BLANKS:
                present.setdefault(cells[layout.file_column], []).append(name)
                first_lines.setdefault(name, line)
    known = {name.lower() for name in first_lines}
    for name, line in first_lines.items():
        if "," in name and all(piece.strip().lower() in known for piece in name.split(",")):
            raise UserError(f'line {line}: is {name!r} one label or several? Call the column "labels" to split it.')
    return present
