"""The rows of a user's table, for labels, phrases and corpora alike."""

import csv
import gzip
import json
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, Any

import pyarrow.parquet as pq

from actdb.errors import UserError

SEPARATORS = ",;\t|"
HEADER_WITHIN_ROWS = 50
LONGEST_CELL = 100_000_000

Row = tuple[int, list[str]]  # A line's number and its cells.
Record = tuple[int, dict[str, Any]]  # A line's or a row's number, and its values by column.


def suffix_of(path: Path) -> str:
    """In lower case, and without any .gz."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def opened(path: Path) -> IO[str]:
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    file: IO[str] = opener(path, "rt", encoding="utf-8-sig", newline="")
    return file


def column_key(name: str) -> str:
    """A column's name without its letter case, spaces and punctuation."""
    return re.sub(r"[\W_]", "", name.casefold())


def csv_rows(lines: Iterable[str], separator: str, **dialect: Any) -> Iterator[Row]:
    """The rows that are not blank, each with the line on which it starts."""
    csv.field_size_limit(max(csv.field_size_limit(), LONGEST_CELL))
    reader, line = csv.reader(lines, delimiter=separator, **dialect), 1
    try:
        for cells in reader:
            if any(map(str.strip, cells)):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise UserError(f"line {line} has a quote out of place or an endless cell ({error}).") from None


def json_records(path: Path) -> Iterator[Record]:
    with opened(path) as file:
        for line, text in enumerate(file, 1):
            if text.strip():
                try:
                    record = json.loads(text)
                except ValueError:
                    record = None
                if not isinstance(record, dict):
                    raise UserError(f"line {line} is not a JSON object.")
                yield line, record


def class_names(file: pq.ParquetFile) -> dict[str, list[str]]:
    """The names that Hugging Face's datasets record for the numbers in a column, for each column that has them."""

    def names(feature: Any) -> list[str] | None:
        if isinstance(feature, list) and feature:
            return names(feature[0])
        return feature.get("names") or names(feature.get("feature")) if isinstance(feature, dict) else None

    about = json.loads((file.schema_arrow.metadata or {}).get(b"huggingface", b"{}"))
    features = about.get("info", {}).get("features", {})
    return {column: found for column, feature in features.items() if (found := names(feature))}
