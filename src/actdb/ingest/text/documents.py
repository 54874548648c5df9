"""Reading a corpus's documents and labels into files, so that any fault shows before a model runs."""

import ast
import hashlib
import json
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from actdb.errors import UserError, nearest
from actdb.index.connection import SPILL, parts_folder
from actdb.index.publish.documents import DOCUMENTS, STATEMENTS
from actdb.ingest.labels.records import category_name
from actdb.ingest.labels.sources import MOST_CATEGORIES
from actdb.ingest.labels.table import LIST_COLUMNS
from actdb.ingest.labels.table_cells import names_in
from actdb.ingest.labels.table_layout import LABEL_COLUMNS
from actdb.ingest.spool import RowSpool
from actdb.ingest.tables import column_key
from actdb.ingest.text.corpus import MOST_BYTES, Corpus, Entry, entries

ID_COLUMNS = ("id", "document", "file", "file_name")  # The corpus itself takes only the first unasked.
EMPTY = "it is empty"
SURROGATE = re.compile("[\ud800-\udfff]")
SAMPLE_KEYS = 12

key_of = cache(column_key)


@dataclass(frozen=True)
class Columns:
    text: str = "text"
    id: str | None = None
    labels: Sequence[str] = ()
    spans: Sequence[str] = ()


@dataclass
class Documents:
    """`names` gives each text's SHA-256 its document, and `sources` each labelling column a hash of what it says."""

    texts: RowSpool
    statements: RowSpool
    names: dict[str, str] = field(default_factory=dict)
    skipped: dict[str, str] = field(default_factory=dict)
    sources: dict[str, Any] = field(default_factory=dict)
    categories: dict[str, None] = field(default_factory=dict)
    columns: dict[str, None] = field(default_factory=dict)  # All that the corpus has.

    def digests(self) -> dict[str, str]:
        return {source: digest.hexdigest() for source, digest in self.sources.items()}


@contextmanager
def scratch_folder(index: Path) -> Iterator[Path]:
    """Use it inside `exclusive`, which clears what a kill leaves of it."""
    with TemporaryDirectory(prefix=f"{SPILL}-", dir=parts_folder(index), ignore_cleanup_errors=True) as folder:
        yield Path(folder)


def read_documents(corpus: Corpus, columns: Columns, folder: Path, labels_only: bool = False) -> Documents:
    """With `labels_only`, a record needs an id or a text but not both, and no text is kept."""
    found = Documents(RowSpool(folder / "texts", DOCUMENTS), RowSpool(folder / "labels", STATEMENTS))
    ids = [columns.id] if columns.id else list(ID_COLUMNS[: None if labels_only else 1])
    taken: dict[str, str] = {}
    for entry in entries(corpus, [*ids, columns.text] if labels_only else [columns.text]):
        if entry.problem:
            found.skipped[entry.name] = entry.problem
            continue
        found.columns |= dict.fromkeys(entry.values)
        values = {key_of(column): value for column, value in entry.values.items()}
        name = name_of(entry, values, ids, is_required=bool(columns.id))
        text = text_of(entry, values, columns.text, is_required=not labels_only)
        if text is not None and not text.strip():
            found.skipped.setdefault(name, EMPTY)
            continue
        sha256 = None if text is None else hashlib.sha256(text.encode()).hexdigest()
        if text is not None and sha256 is not None and not labels_only:
            if taken.setdefault(name, sha256) != sha256:
                raise UserError(
                    f"{entry.where} has the id {name!r} again, with another text. "
                    "Give each document its own, or name another column with --id-column."
                )
            if sha256 in found.names:
                found.skipped[name if name != found.names[sha256] else entry.name] = f"it repeats {found.names[sha256]}"
            else:
                found.names[sha256] = name
                found.texts.add((name, sha256, text), len(text))
        add_labels(found, entry, values, columns, (name, sha256), text)

    known = set(map(key_of, found.columns))
    for column in (*columns.labels, *columns.spans) if found.columns else ():
        if key_of(column) not in known:
            raise UserError(f"The corpus has no column {column!r}. Nearest: {nearest(column, found.columns)}.")
    return found


def name_of(entry: Entry, values: dict[str, Any], ids: list[str], is_required: bool) -> str:
    value = next((values[key] for key in map(key_of, ids) if key in values), None)
    if name := ("" if value is None else whole(value).strip()):
        return SURROGATE.sub("\ufffd", name)
    if is_required:
        raise UserError(f"{entry.where} has no {ids[0]!r}. Its columns are {listed(entry)}.")
    return SURROGATE.sub("\ufffd", entry.name)


def text_of(entry: Entry, values: dict[str, Any], column: str, is_required: bool) -> str | None:
    if key_of(column) not in values:
        if not is_required:
            return None
        raise UserError(
            f"{entry.where} has no column {column!r}, only {listed(entry)}. "
            "Name the one with the text with --text-column."
        )
    text = values[key_of(column)]
    if not isinstance(text, str | None):
        raise UserError(f"{entry.where} has a {type(text).__name__} under {column!r}, where text belongs.")
    if len(text or "") > MOST_BYTES:
        raise UserError(f"{entry.where} has over {MOST_BYTES:,} characters, which is the limit. Split it.")
    return SURROGATE.sub("\ufffd", text or "")  # JSON can spell half a character, which no file can hold.


def listed(entry: Entry) -> str:
    return ", ".join(list(entry.values)[:SAMPLE_KEYS])


def whole(value: Any) -> str:
    """pandas turns a column of whole numbers into decimals as soon as one is missing."""
    return str(int(value)) if isinstance(value, float) and value.is_integer() else str(value)


def add_labels(
    found: Documents,
    entry: Entry,
    values: dict[str, Any],
    columns: Columns,
    document: tuple[str, str | None],
    text: str | None,
) -> None:
    for column in (*columns.labels, *columns.spans):
        value = values.get(key_of(column))
        said: list[tuple[Any, ...]] | None
        if column in columns.spans:
            said = spans_in(value, entry, column, text)
        else:
            names = categories_in(value, entry, column)
            said = None if names is None else [(name, None, None) for name in names]
        if said is None:
            continue
        source = column.strip()
        found.sources.setdefault(source, hashlib.sha256()).update(ascii((document, said)).encode())
        for statement in said or [(None, None, None)]:  # It was checked, and has nothing.
            found.statements.add((source, *document, *statement), 100)
        found.categories |= {category: None for category, *_ in said}
        if len(found.categories) > MOST_CATEGORIES:
            raise UserError(f"With {column!r} there are over {MOST_CATEGORIES:,} categories, which is the limit.")


def categories_in(value: Any, entry: Entry, column: str) -> list[str] | None:
    """None if the value says nothing. A number or a truth value is named after its column, as in toxic=1."""
    if isinstance(value, dict):
        raise UserError(f"{entry.where} has an object under {column!r}. Give a name or a list of names.")
    if isinstance(value, str) and not entry.is_typed:
        value = names_in(value, int(entry.name.rpartition(":")[2]), key_of(column) in LIST_COLUMNS)
    if value is None or value != value or (isinstance(value, str) and not value.strip()):
        return None
    items = value if isinstance(value, list | tuple) else [value]
    if any(isinstance(item, list | dict) for item in items):
        raise UserError(f"{entry.where} has lists under {column!r}. If they are spans, use --span-column.")
    names = [category_name(whole(item)) for item in items if item is not None]
    if not re.fullmatch("|".join(LABEL_COLUMNS), key_of(column)):
        is_bare = re.compile(r"-?[\d.]+|true|false", re.IGNORECASE).fullmatch
        names = [f"{column.strip()}={name.lower()}" if is_bare(name) else name for name in names]
    return [name for name in dict.fromkeys(names) if name]


def spans_in(value: Any, entry: Entry, column: str, text: str | None) -> list[tuple[Any, ...]] | None:
    def fault(what: Any, why: str) -> UserError:
        return UserError(f"{entry.where} has {what!r:.80} under {column!r}. {why}")

    if isinstance(value, str):
        if not value.strip():
            return None
        for parse in (json.loads, ast.literal_eval):  # The second is how pandas writes a list.
            with suppress(ValueError, SyntaxError, TypeError):
                value = parse(value.strip())
                break
    if value is None or value != value:
        return None
    spans = []
    for span in value if isinstance(value, list | tuple) else [value]:
        try:
            start, end, label = (span["start"], span["end"], span["label"]) if isinstance(span, dict) else span
            start, end, label = int(whole(start)), int(whole(end)), "" if label is None else category_name(whole(label))
        except ValueError, TypeError, KeyError:
            raise fault(span, "Write a list of spans, each as [start, end, label].") from None
        if not (label and 0 <= start < end <= (MOST_BYTES if text is None else len(text))):
            within = "" if text is None else f" The text has {len(text):,} characters."
            raise fault(span, f"A span needs a label, and a start before its end, both inside the text.{within}")
        spans.append((label, start, end))
    return spans
