"""The records of a corpus, one at a time: from a folder, a text file, JSONL, CSV or Parquet."""

import gzip
import os
import re
import zlib
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from actdb.errors import UserError
from actdb.files import read_text
from actdb.ingest import tables
from actdb.ingest.tables import Record, column_key, suffix_of

MOST_BYTES = 100_000_000  # In one document.
JSON_LINES = (".jsonl", ".ndjson", ".json")
SEPARATED = (".csv", ".tsv")
TABLES = (*JSON_LINES, *SEPARATED, ".parquet")
OUR_OWN = re.compile(r"\.duckdb(\.\w+)?$")
KINDS = "a folder of text files, a .txt with a document on each line, or a .jsonl, .csv or .parquet"

Corpus = str | os.PathLike[str] | Iterable[str | Mapping[str, Any]]


class Entry(NamedTuple):
    """`name` is what the document is called if it has no id, and `where` starts a sentence about it."""

    name: str
    where: str
    values: Mapping[str, Any]
    is_typed: bool = True  # In a CSV, every value is text.
    problem: str | None = None


def entries(corpus: Corpus, columns: Collection[str]) -> Iterator[Entry]:
    """`columns` are names of which a table's header has at least one. A plain document is in the column `text`."""
    if not isinstance(corpus, str | os.PathLike):
        for number, item in enumerate(corpus, 1):
            yield Entry(str(number), f"Item {number}", item if isinstance(item, Mapping) else {"text": item})
        return
    path = Path(corpus).expanduser()
    if not path.exists():
        raise UserError(f"There is no file or folder {path}. Name {KINDS}.")
    if path.is_dir():
        yield from folder_entries(path, columns)
    else:
        yield from file_entries(path, path.name, columns)


def folder_entries(folder: Path, columns: Collection[str]) -> Iterator[Entry]:
    """Each file is a document, unless the folder holds tables and no .txt. Then it is a dataset in shards."""
    files: dict[str, Path] = {}
    for parent, folders, names in folder.walk():
        folders[:] = [name for name in folders if not name.startswith((".", "__")) and not OUR_OWN.search(name)]
        found = (parent / name for name in names if not name.startswith(".") and not OUR_OWN.search(name))
        files |= {file.relative_to(folder).as_posix(): file for file in found if file.is_file()}
    shards = {name for name, file in files.items() if suffix_of(file) in TABLES and file.suffix.lower() != ".json"}
    is_sharded = bool(shards) and not any(suffix_of(file) == ".txt" for file in files.values())
    for name, file in sorted(files.items()):
        if is_sharded:
            yield from file_entries(file, name, columns) if name in shards else ()
        elif name in shards:
            yield Entry(name, name, {}, problem="it is a table among text files")
        else:
            try:
                text = read_text(file, MOST_BYTES)
            except (UserError, OSError) as error:
                yield Entry(name, name, {}, problem=str(error).removesuffix("."))
            else:
                yield Entry(name, name, {"text": text, "folder": name.partition("/")[0] if "/" in name else None})


def file_entries(path: Path, name: str, columns: Collection[str]) -> Iterator[Entry]:
    suffix = suffix_of(path)
    if suffix in JSON_LINES:
        records = tables.json_records(path)
    elif suffix in SEPARATED:
        records = separated_records(path, columns)
    elif suffix == ".parquet":
        records = parquet_records(path)
    elif suffix in (".txt", ".text"):
        records = line_records(path)
    else:
        raise UserError(f"The name {name} does not say what kind of corpus it is. Name {KINDS}.")
    counts = "Row" if suffix == ".parquet" else "Line"
    try:
        for number, values in records:
            yield Entry(f"{name}:{number}", f"{counts} {number} of {name}", values, suffix not in SEPARATED)
    except UnicodeError:
        raise UserError(f"{name} is not UTF-8 text. Save it as UTF-8.") from None
    except (UserError, EOFError, gzip.BadGzipFile, zlib.error, pa.ArrowException) as error:
        raise UserError(f"Cannot read {name}: {error}") from None


def line_records(path: Path) -> Iterator[Record]:
    with tables.opened(path) as file:
        for number, line in enumerate(file, 1):
            if "\0" in line:  # As in UTF-16.
                raise UnicodeError
            yield number, {"text": line.rstrip("\r\n")}


def separated_records(path: Path, columns: Collection[str]) -> Iterator[Record]:
    separator, first_line, header = find_header(path, columns)
    with tables.opened(path) as file:
        for line, cells in tables.csv_rows(islice(file, first_line - 1, None), separator, strict=True):
            line += first_line - 1
            if any(map(str.strip, cells[len(header) :])):
                raise UserError(
                    f"line {line} has more cells than the header. Put quotes around text with {separator!r}."
                )
            if [cell.strip() for cell in cells[: len(header)]] != header:
                yield line, dict(zip(header, [*cells, *[""] * len(header)], strict=False))


def find_header(path: Path, columns: Collection[str]) -> tuple[str, int, list[str]]:
    """The separator, and the line and the names of the first row that names a wanted column."""
    wanted, headers, widest = set(map(column_key, columns)), [], [""]
    for separator in tables.SEPARATORS:
        with tables.opened(path) as file, suppress(UserError):  # Split the wrong way, a sound file may not be.
            for line, cells in islice(tables.csv_rows(file, separator), tables.HEADER_WITHIN_ROWS):
                names = [cell.strip() for cell in cells]
                while not names[-1]:
                    names.pop()
                widest = max(widest, names, key=len) if line == 1 else widest
                if wanted & set(map(column_key, names)):
                    headers.append((separator, line, names))
                    break
    if not headers:
        raise UserError(
            f"it has no header with a column {next(iter(columns))!r}. Its first row is {', '.join(widest):.200}. "
            "Name the column with --text-column, or for labels with --id-column."
        )
    return min(headers, key=lambda header: (header[1], -len(header[2])))


def parquet_records(path: Path) -> Iterator[Record]:
    def named(value: Any, names: list[str]) -> Any:
        if isinstance(value, list):
            return [named(item, names) for item in value]
        return names[value] if value in range(len(names)) else None

    with pq.ParquetFile(path, buffer_size=2**20, pre_buffer=False) as file:
        classes = tables.class_names(file)
        rows = (row for batch in file.iter_batches(256, use_threads=False) for row in batch.to_pylist())
        for number, row in enumerate(rows, 1):
            yield (
                number,
                row | {column: named(row[column], names) for column, names in classes.items() if column in row},
            )
