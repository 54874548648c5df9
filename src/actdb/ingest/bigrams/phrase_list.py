"""Reading a list of phrases as people type it, or as a spreadsheet saves it."""

import io
import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path

from actdb.errors import UserError
from actdb.files import read_text
from actdb.ingest.tables import Row, column_key, csv_rows
from actdb.messages import say

PHRASE_LIMIT = 2_000
BYTE_LIMIT = 1_000_000
COLUMN_LIMIT = 100
SEPARATORS = "\t,;|"
PHRASE_HEADINGS = ("phrase", "phrases", "bigram", "bigrams", "name", "names", "entity", "text")  # Likeliest first.
KINDS = {"known": True, "real": True, "positive": True, "unknown": False, "fake": False, "negative": False}
ANSWERS = {
    **dict.fromkeys(["true", "t", "yes", "y", "1"], True),
    **dict.fromkeys(["false", "f", "no", "n", "0"], False),
}
LABELS = KINDS | ANSWERS
LABEL_HEADINGS = {*KINDS, "knownunknown", "knownorunknown", "label", "status", "class"}
BULLET = re.compile(r"^([-*•–]|\d{1,4}[.)]) ")
TRAILING_COMMENT = re.compile(" # .*")
QUOTED = re.compile(r"""^["'“‘](.*)["'”’]$""")

# A line's number, its phrase, and whether that is known.
Entry = tuple[int, str, bool]


def read_phrases(path: Path) -> dict[str, bool]:
    """Each phrase, and whether it is known."""
    if not path.is_file():
        raise UserError(f"There is no file {path}. Name a text or CSV file of phrases.")
    text = read_text(path, BYTE_LIMIT)
    try:
        return parse_phrases(text)
    except UserError as error:
        raise UserError(f"{path.name}: {error}") from None


def parse_phrases(text: str) -> dict[str, bool]:
    rows = split_rows(text)
    is_table = 2 * sum(sum(map(bool, cells)) > 1 for _, cells in rows) > len(rows) or any(map(is_header, rows))
    phrases: dict[str, bool] = {}
    for line, phrase, is_known in table_entries(rows) if is_table else list_entries(rows):
        if phrases.setdefault(phrase, is_known) != is_known:
            raise UserError(f"line {line} has {phrase!r} again, so it is both known and unknown. Remove one.")
    if not any(phrases.values()):
        raise UserError("there is no known phrase. Write one a line, such as Hong Kong.")
    if len(phrases) > PHRASE_LIMIT:
        raise UserError(
            f"there are {len(phrases):,} phrases, and the limit is {PHRASE_LIMIT:,}. A few dozen are enough."
        )
    return phrases


def split_rows(text: str) -> list[Row]:
    """The rows that are neither empty nor a rule, split at the separator that most lines have."""
    lines = text.splitlines()
    separator = max(SEPARATORS, key=lambda mark: sum(mark in line for line in lines))
    rows = list(csv_rows(io.StringIO(text, newline=None), separator, skipinitialspace=True))
    for line, cells in rows:
        if len(cells) == 1 and "\n" in cells[0].strip():
            raise UserError(f"a quotation mark is left open on line {line}. Close it or remove it.")
        if len(cells) > COLUMN_LIMIT:
            raise UserError(f"line {line} has over {COLUMN_LIMIT} columns. Write one phrase a line.")
    tidied = ((line, [tidy(cell) for cell in cells]) for line, cells in rows)
    return [(line, cells) for line, cells in tidied if "".join(cells).strip("-=:`")]


def tidy(cell: str) -> str:
    visible = "".join(letter for letter in unicodedata.normalize("NFC", cell) if unicodedata.category(letter) != "Cf")
    return QUOTED.sub(r"\1", BULLET.sub("", TRAILING_COMMENT.sub("", " ".join(visible.split()))).strip("*")).strip()


def label(cell: str) -> str:
    """Spreadsheets may write 1 as 1.00, 1,00 or 1E+00."""
    return re.sub(r"^([01])([.,]0*)?(e\+?0+)?$", r"\1", cell.lower())


def is_header(row: Row) -> bool:
    words = [column_key(cell) for cell in row[1] if cell]
    return len(words) > 1 and (any(word in PHRASE_HEADINGS for word in words) or sorted(words) == ["known", "unknown"])


def list_entries(rows: list[Row]) -> Iterator[Entry]:
    """One phrase a line. A line that says only 'unknown' or 'known' marks those that follow it."""
    lines = [(line, [cell for cell in cells if cell]) for line, cells in rows]
    is_known = True
    for line, cells in without_title(lines):
        word = column_key(cells[0])
        if (kind := re.fullmatch(r"(un)?known(phrases|names|bigrams)?", word)) and len(cells) == 1:
            is_known = not kind[1]
        elif len(cells) == 2 and label(cells[1]) in LABELS:
            yield line, cells[0], LABELS[label(cells[1])]
        elif word not in PHRASE_HEADINGS and not cells[0].startswith("#") and not cells[-1].endswith(":"):
            yield line, ", ".join(cells), is_known


def without_title(lines: list[Row]) -> list[Row]:
    """Above a line that says 'phrases' there may be a title. Whatever could be a phrase is kept, or asked about."""
    place = next(
        (place for place, (_, cells) in enumerate(lines[:10]) if column_key(cells[0]) in {"phrase", "phrases"}), 0
    )
    above = [(line, cells) for line, cells in lines[:place] if could_be_phrase(cells)]
    if len(above) == 1 and len(above[0][1]) == 1:
        line, [text] = above[0]
        if lines[place][0] - lines[place - 1][0] > 1 and not text.istitle():  # Set apart, and not written as a name.
            return lines[place:]
        raise UserError(
            f"line {line}, {text!r}, is above the heading on line {lines[place][0]}, so it may be a title or a phrase. "
            "Put # before a title, or remove the heading."
        )
    return above + lines[place:]


def could_be_phrase(cells: list[str]) -> bool:
    """Three words are never two tokens."""
    return len(cells[0].split()) <= 2 and not cells[0].startswith("#") and not cells[-1].endswith(":")


def table_entries(rows: list[Row]) -> Iterator[Entry]:
    """A column of phrases and a column of labels, below any titles and a header."""
    width = max(len(cells) for _, cells in rows)
    rows = [(line, cells + [""] * (width - len(cells))) for line, cells in rows]
    header, body = split_header(rows)
    words = [column_key(cell).removeprefix("is") for cell in header]
    if not body:
        raise UserError("it has one row of several columns. Write one phrase a line, with any labels under a header.")
    if sorted(words) == ["known", "unknown"]:  # A column of phrases under each.
        for line, cells in body:
            yield from ((line, cell, KINDS[word]) for word, cell in zip(words, cells, strict=True) if cell)
        return
    columns = [[label(cells[place]) for _, cells in body] for place in range(width)]
    label_column = find_labels(words, columns)
    phrase_column = find_phrases(words, columns, label_column)
    yes_means = KINDS.get(words[label_column], True)  # Under the heading 'unknown', yes means unknown.
    for line, cells in body:
        word = label(cells[label_column])
        if word not in LABELS or not cells[phrase_column]:
            found = f"{cells[phrase_column]!r} and {cells[label_column]!r}"
            raise UserError(f"line {line} has {found}. It needs a phrase, and known or unknown (or yes, no, 1, 0).")
        yield line, cells[phrase_column], KINDS[word] if word in KINDS else ANSWERS[word] == yes_means


def split_header(rows: list[Row]) -> tuple[list[str], list[Row]]:
    """The header, which is blank if there is none, and the rows of data."""
    labelled = [set(map(label, cells)) & LABELS.keys() for _, cells in rows]
    first_labelled = next((place for place, labels in enumerate(labelled) if labels), len(rows))
    place = next((place for place, row in enumerate(rows[: first_labelled + 1]) if is_header(row)), None)
    if place is None:
        place = next(place for place, (_, cells) in enumerate(rows) if sum(map(bool, cells)) > 1)
        first, *later = labelled[place:]
        heads_answers = later and not first & ANSWERS.keys() and not any(labels & KINDS.keys() for labels in later)
        start = place if first and not heads_answers else place + 1
        if 0 < start < len(rows):  # It could be a phrase whose label is missing or mistyped.
            say(f"Took what is above line {rows[start][0]} for a title or header.")
        if start == place:
            return [""] * len(rows[0][1]), rows[start:]
    header = rows[place][1]
    return header, [row for row in rows[place + 1 :] if row[1] != header and not row[1][0].startswith("#")]


def find_labels(words: list[str], columns: list[list[str]]) -> int:
    """By its heading, or else by what it holds. Yes and no under some other heading could mean anything."""
    labelled = [
        place
        for place, (word, cells) in enumerate(zip(words, columns, strict=True))
        if 2 * sum(cell in (LABELS if word in LABEL_HEADINGS or not any(words) else KINDS) for cell in cells)
        >= len(cells)
    ]
    found = [place for place in labelled if words[place] in LABEL_HEADINGS] or labelled
    found = found or [place for place, word in enumerate(words) if word == "known"]  # Its bad cells are named later.
    if len(found) != 1:
        raise UserError(
            f"it has several columns, and {'more than one' if found else 'none'} says known or unknown. "
            "Write one phrase a line, or head two columns phrase and known, and fill the second with yes or no."
        )
    return found[0]


def find_phrases(words: list[str], columns: list[list[str]], label_column: int) -> int:
    for name in PHRASE_HEADINGS:
        if name in words:
            return words.index(name)
    texts = [
        place for place, cells in enumerate(columns) if place != label_column and re.search(r"[^\W\d]", "".join(cells))
    ]
    if len(texts) != 1:
        raise UserError("it is not clear which column has the phrases. Head that one phrase.")
    return texts[0]
