"""A CSV of files and their labels, or of files and a column of 0 and 1 for each category."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from actdb.errors import UserError
from actdb.ingest.labels.matching import Matcher
from actdb.ingest.labels.records import Entry, LabelOptions, Reading, Shape, Spool, category_name
from actdb.ingest.labels.table_cells import (
    BLANKS,
    doubts_about_commas,
    names_between,
    names_in,
    shapes_in,
    spaced_lists,
)
from actdb.ingest.labels.table_layout import (
    LABEL_COLUMNS,
    PICTURE,
    Layout,
    data_rows,
    find_layout,
    label_column_named,
    named_column,
)
from actdb.ingest.tables import column_key
from actdb.messages import counted

Found = dict[str, list[str]]  # Files, as the table names them, to categories.

FURTHER_LABELS = re.compile(r"(label|class|category|tag)\d+")
PRESENCE_COLUMNS = ("(is)?present|presence", "confidence")
LIST_COLUMNS = {
    "labels",
    "labelnames",
    "classes",
    "classnames",
    "categories",
    "categorynames",
    "tags",
    "choices",
    "genres",
}
PROSE_COLUMNS = {"caption", "captions", "text", "description", "comment", "comments", "note", "notes", "prompt"}
BOX_COLUMNS = {"xmin", "x1", "bbox", "objects"}
TABLE = "CSV"
NO_ROWS = "no row of it has both a file and a label."
FLAG_WORDS = dict.fromkeys(("true", "yes", "y", "x", "✓"), True) | dict.fromkeys(("false", "no", "n"), False)


@dataclass
class Statements:
    """What a table says. With `is_one_by_one`, a file was checked only for what it is said to have or lack."""

    columns: list[int]
    is_one_by_one: bool
    present: Found = field(default_factory=dict)
    absent: Found = field(default_factory=dict)
    shapes: dict[str, list[Shape]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def add(self, file: str, categories: list[str], is_present: bool) -> None:
        has, lacks = self.present.setdefault(file, []), self.absent.setdefault(file, [])
        (has if is_present else lacks).extend(categories)


def read_table(path: Path, matcher: Matcher, spool: Spool, options: LabelOptions) -> Reading:
    if options.label_separator == "":
        raise UserError("--label-separator needs some text, such as ' ' or ';', or the word none.")
    layout = find_layout(path, options)
    said = read_statements(path, layout, options)
    if not said.present:
        raise UserError(NO_ROWS)
    notes = said.notes
    if others := [layout.header[column] for column in layout.other_columns if column not in said.columns]:
        notes.append(f"Columns passed over: {', '.join(others)}.")
    if blank := len({cells[layout.file_column] for _, cells in data_rows(path, layout)} - said.present.keys()):
        notes.append(f"{counted(blank, 'picture')} with an empty label stayed unlabelled.")
    if BOX_COLUMNS.intersection(map(column_key, layout.header)):
        notes.append("Its boxes were not read. For those, export the labels as COCO or YOLO.")

    found = matcher.match(said.present)
    # Among names with suffixes, a row such as "Total,2" is about no picture.
    has_suffixes = all(map(PICTURE.search, found))
    files = [name for name in said.present if PICTURE.search(name) or not has_suffixes]
    categories = dict.fromkeys(category for name in files for category in (*said.present[name], *said.absent[name]))
    entries: dict[str, Entry] = defaultdict(Entry)
    for name, file_name in found.items():
        entry = entries[file_name]
        shapes = said.shapes.get(name, [])
        entry.unplaced += tuple(Counter(said.present[name]) - Counter(shape.category for shape in shapes))
        for shape in shapes:
            spool.add(entry, shape)
        if said.is_one_by_one and len({*said.present[name], *said.absent[name]}) < len(categories):
            entry.checked = (*(entry.checked or ()), *said.absent[name])
    return Reading(TABLE, categories, dict(entries), len(files) - len(found) + len(entries), [path], notes)


def read_statements(path: Path, layout: Layout, options: LabelOptions) -> Statements:
    if wanted := options.label_column:
        return read_names(path, layout, [label_column_named(layout.header, wanted)], options.label_separator)
    further = [column for column in layout.other_columns if FURTHER_LABELS.fullmatch(column_key(layout.header[column]))]
    if (column := named_column(layout.header, LABEL_COLUMNS)) is not None:
        return read_names(path, layout, list(dict.fromkeys([column, *further])), options.label_separator)
    if flag_columns := find_flag_columns(path, layout):
        return read_flags(path, layout, flag_columns)
    names = [layout.header[column] for column in layout.other_columns]
    if len(names) > 1 or column_key(names[0]) in PROSE_COLUMNS:
        raise UserError(
            f'no column is called "label", only {", ".join(map(repr, names[:6]))}. If one holds the labels, name it '
            "with --label-column. "
            "If each is a category, write 1, 0 or nothing under it."
        )
    return read_names(path, layout, layout.other_columns, options.label_separator)


def flag_of(cell: str) -> bool | None:
    try:
        return {0.0: False, 1.0: True}.get(float(cell))
    except ValueError:
        return FLAG_WORDS.get(cell.lower())


def find_flag_columns(path: Path, layout: Layout) -> list[int]:
    """The columns that mostly hold 0 and 1. One such among columns of text is more likely a remark than a category."""
    flags: Counter[int] = Counter()
    others: Counter[int] = Counter()
    for _, cells in data_rows(path, layout):
        for column in layout.other_columns:
            if cells[column].lower() not in BLANKS:
                (others if flag_of(cells[column]) is None else flags)[column] += 1
    if not flags and not others:
        raise UserError(NO_ROWS)
    columns = [column for column in layout.other_columns if flags[column] > others[column]]
    return columns if any(layout.header) and (len(columns) > 1 or others.keys() <= set(columns)) else []


def stated_flag(layout: Layout, line: int, cells: list[str], column: int) -> bool | None:
    """None for an empty cell."""
    flag = flag_of(cells[column])
    if flag is None and cells[column].lower() not in BLANKS:
        raise UserError(
            f"line {line} has {cells[column]!r:.60} under {layout.header[column]!r}. Write 0, 1 or nothing, "
            'or if that column holds the labels\' names, call it "label".'
        )
    return flag


def read_flags(path: Path, layout: Layout, columns: list[int]) -> Statements:
    said = Statements(columns, is_one_by_one=True)
    categories = {column: category_name(layout.header[column]) for column in columns}
    for line, cells in data_rows(path, layout):
        for column, category in categories.items():
            if (flag := stated_flag(layout, line, cells, column)) is not None:
                said.add(cells[layout.file_column], [category], flag)
    return said


def find_presence_column(path: Path, layout: Layout) -> int | None:
    """A column of 1 for a label that was verified and 0 for one that was ruled out, as in Open Images."""
    column = named_column(layout.header, PRESENCE_COLUMNS)
    if column is None:
        return None
    flags = {flag_of(cells[column]) for _, cells in data_rows(path, layout) if cells[column].lower() not in BLANKS}
    return column if False in flags or flags == {True} else None


def read_names(path: Path, layout: Layout, columns: list[int], separator: str | None) -> Statements:
    presence = find_presence_column(path, layout)
    said = Statements(columns + ([] if presence is None else [presence]), is_one_by_one=presence is not None)
    if any(layout.header):
        said.notes.append(f"The labels are those under {', '.join(repr(layout.header[c]) for c in columns)}.")
    if presence is not None:
        said.notes.append(f"A 0 under {layout.header[presence]!r} means absent, and a label with no row is unknown.")
    holds_lists = {column: column_key(layout.header[column]) in LIST_COLUMNS for column in columns}
    first_lines: dict[str, int] = {}
    may_be_spaced = any(holds_lists.values())
    for line, cells in data_rows(path, layout):
        is_present = True if presence is None else stated_flag(layout, line, cells, presence)
        for column in columns:
            if separator:
                names = names_between(cells[column], separator)
            elif shapes := shapes_in(cells[column], line):
                names = [shape.category for shape in shapes]
                said.shapes.setdefault(cells[layout.file_column], []).extend(shapes if is_present else [])
            else:
                names = names_in(cells[column], line, holds_lists[column])
                may_be_spaced &= len(names or ()) < 2  # A file has one way to part its labels.
            if names is not None and is_present is not None:
                said.add(cells[layout.file_column], names, is_present)
                for name in names:
                    first_lines.setdefault(name, line)
    if "-1" in first_lines and first_lines.keys() <= {"-1", "0", "1"}:
        raise UserError(
            f"line {first_lines['-1']} has -1, which may mean absent or unknown. "
            "Under a header that names the category, write 1 for present, 0 for absent and nothing for unknown."
        )
    if not separator:
        said.notes += doubts_about_commas(first_lines)
        if lists := spaced_lists(first_lines, may_be_spaced):
            said.notes.append(
                f"Spaces separate labels, as in {min(lists)!r}. If they do not, add --label-separator none."
            )
            for found in (said.present, said.absent):
                found |= {
                    file: [one for name in names for one in lists.get(name, [name])] for file, names in found.items()
                }
    return said
