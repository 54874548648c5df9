"""The labels in one cell of a table."""

import re
from collections import Counter
from collections.abc import Collection

from actdb.errors import UserError
from actdb.ingest.labels.records import Shape, category_name

BLANKS = {"", "-", "?", "n/a", "#n/a", "na", "nan", "null"}
NUMBER = r"-?\d+(?:\.\d+)?"
BOXED = re.compile(rf"(\S+)((?: {NUMBER}){{4}})(?: |$)")
MOST_WORDS = 200


def names_in(cell: str, line: int, holds_lists: bool) -> list[str] | None:
    """None if the cell says nothing. A comma parts labels only in lists, as one may hold it: "tench, Tinca tinca"."""
    if re.match(r"""\[?\{\s*("[^"]*"|'[^']*')\s*:""", cell):
        raise UserError(f"line {line} has JSON for a label. Export the labels as COCO instead.")
    is_list = re.fullmatch(r"""\[.*\]|\{.*\}|\(['"].*\)""", cell, re.DOTALL)  # As pandas writes one.
    if is_list:
        names = [name.strip().strip("'\"") for name in re.findall(r"""\s*'[^']*'|\s*"[^"]*"|[^,]+""", cell[1:-1])]
    else:
        names = re.split("[;|,]" if holds_lists else "[;|]", cell)
    names = [name for name in map(category_name, names) if name.lower() not in BLANKS]
    return names if names or is_list else None


def doubts_about_commas(first_lines: dict[str, int]) -> list[str]:
    known, doubts = {name.lower() for name in first_lines}, []
    for name, line in first_lines.items():
        pieces_known = [piece.strip().lower() in known for piece in name.split(",")] if "," in name else [False]
        if all(pieces_known):
            raise UserError(f'line {line}: is {name!r} one label or several? Call the column "labels" to split it.')
        if any(pieces_known):  # No error, since ImageNet has both "maillot" and "maillot, tank suit".
            doubts.append(f'{name!r} on line {line} is one label. Call the column "labels" to split it.')
    return doubts[:1]


def names_between(cell: str, separator: str) -> list[str] | None:
    names = map(category_name, [cell] if separator.lower() == "none" else cell.split(separator))
    return [name for name in names if name.lower() not in BLANKS] or None


def shapes_in(cell: str, line: int) -> list[Shape] | None:
    """The objects of a cell such as ImageNet's "n01440764 5 5 90 60", each a name and two corners. None for others."""
    text = " ".join(cell.split())
    if not re.search(rf"(?: {NUMBER}){{4}}", text) or re.fullmatch(r"[\d ]+", text):
        return None
    if BOXED.sub("", text) or any(re.fullmatch(r"\d*\.\d+", name) for name, _ in BOXED.findall(text)):
        raise UserError(
            f"line {line} has numbers in its label that are not a name and then left, top, right and bottom for each "
            "object. Export the boxes as COCO, or add --label-separator none if it is one label."
        )
    corners = ((name, *map(float, numbers.split())) for name, numbers in BOXED.findall(text))
    return [
        Shape(category_name(name), (min(x, x2), min(y, y2), abs(x2 - x), abs(y2 - y))) for name, x, y, x2, y2 in corners
    ]


def spaced_lists(first_lines: dict[str, int], holds_lists: bool) -> dict[str, list[str]]:
    """The names that are lists with spaces: of numbers or, under a plural header, of labels that also come alone."""
    single: dict[str, str] = {}
    lists = {}
    for name in sorted(first_lines, key=lambda name: name.count(" ")):
        if re.fullmatch(r"\d+( \d+)+", name):
            lists[name] = name.split()
            if len(set(lists[name])) < len(lists[name]):
                raise UserError(
                    f"line {first_lines[name]} repeats a number in {name!r:.60}, so that is no list of classes. "
                    "If each number says whether a category is present, give each a column under that category's name."
                )
        elif holds_lists and (labels := as_labels(name.split(), single)):
            lists[name] = labels
        else:
            single.setdefault(name.lower(), name)
    # Where spaces do part labels, "cat bird" may hold a label that never comes alone.
    partly_known = (name for key, name in single.items() if " " in key and single.keys() & key.split())
    if holds_lists and (doubtful := recombined(single.values()) or (lists and next(partly_known, None))):
        raise UserError(
            f"line {first_lines[doubtful]}: is {doubtful!r} one label or several? Say with --label-separator ' ' "
            "or --label-separator none, or write ; between labels."
        )
    return lists


def as_labels(words: list[str], known: dict[str, str]) -> list[str] | None:
    """The fewest known labels that the words make up."""
    ways: dict[int, list[str]] = {0: []}
    for stop in range(1, min(len(words), MOST_WORDS) + 1):
        pieces = ((way, known.get(" ".join(words[start:stop]).lower())) for start, way in ways.items())
        if found := [[*way, label] for way, label in pieces if label]:
            ways[stop] = min(found, key=len)
    return ways.get(len(words))


def recombined(names: Collection[str]) -> str | None:
    """A name of several words that looks like a list: it has words joined by _, or most names share their words."""
    uses = Counter(word for name in names for word in set(name.lower().split()))
    spaced = [name for name in names if " " in name]
    sharing = [name for name in spaced if any(uses[word] > 1 for word in name.lower().split())]
    doubtful = [name for name in spaced if "_" in name] or sharing * (2 * len(sharing) > len(names))
    return doubtful[0] if doubtful else None
