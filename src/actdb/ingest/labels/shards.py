"""The labels that lie beside the pictures in a Hugging Face dataset's Parquet, or in a WebDataset's tars."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from actdb.archives import SHARDS, Archive, Parquet, open_archive, shard_and_name
from actdb.errors import UserError
from actdb.ingest.labels.matching import Matcher
from actdb.ingest.labels.records import Entry, LabelOptions, Reading, category_name
from actdb.ingest.labels.table_cells import names_between
from actdb.ingest.labels.table_layout import LABEL_COLUMNS, label_column_named, named_column
from actdb.ingest.tables import class_names

PARQUET, WEBDATASET = "Parquet", "WebDataset"


def shards_of(matcher: Matcher) -> dict[Path, dict[str, str]]:
    """Each shard's own names for its pictures, to the dataset's. Empty if the pictures are not in shards."""
    shards: dict[Path, dict[str, str]] = defaultdict(dict)
    for file_name in matcher.file_names:
        if (found := shard_and_name(matcher.root, file_name)) and found[0].suffix.lower() in SHARDS:
            shards[found[0]][found[1]] = file_name
    return shards


def read_shards(shards: dict[Path, dict[str, str]], options: LabelOptions) -> Reading | None:
    """None if they hold no labels, as a tar of class folders does not."""
    reading = Reading(WEBDATASET, {}, {}, 0, list(shards))
    for path, file_names in shards.items():
        archive = open_archive(path)
        if isinstance(archive, Parquet):
            reading.format = PARQUET
            found = parquet_labels(archive, options.label_column, reading.categories)
        else:
            found = tar_labels(archive, list(file_names), options.label_column)
        for name, value in found:
            if name in file_names and (names := names_of(value, options.label_separator)) is not None:
                reading.categories |= dict.fromkeys(names)
                reading.entries[file_names[name]] = Entry(unplaced=tuple(names))
    reading.listed = len(reading.entries)
    if not reading.entries and reading.format == PARQUET:
        raise UserError("none of its rows has a label, as is usual in a test split.")
    return reading if reading.entries else None


def names_of(value: Any, separator: str | None) -> list[str] | None:
    if isinstance(value, list):
        return [name for item in value for name in names_of(item, separator) or []]
    if isinstance(value, dict):
        raise UserError("its labels are records, not names or numbers. Name another column with --label-column.")
    return None if value is None else names_between(str(value), separator or "none")


def label_column(names: list[str], wanted: str | None) -> int | None:
    return label_column_named(names, wanted) if wanted else named_column(names, LABEL_COLUMNS)


def parquet_labels(
    archive: Parquet, wanted: str | None, categories: dict[str, str | None]
) -> Iterator[tuple[str, Any]]:
    """A class's number is given its name, and every class that the file names is added to `categories`."""
    schema = archive.file.schema_arrow
    classes = class_names(archive.file)
    columns = [name for name in schema.names if name != archive.column]
    place = label_column(columns, wanted)
    if place is None and len(classes) != 1:
        raise UserError(
            f"it is not clear which column has the labels. Name one with --label-column: {', '.join(columns)}."
        )
    column = next(iter(classes)) if place is None else columns[place]
    names = classes.get(column)
    categories |= dict.fromkeys(map(category_name, names or ()))

    def named(value: Any) -> Any:
        if isinstance(value, list):
            return list(map(named, value))
        if value == -1 or value is None:  # Hugging Face's mark of a row with no label.
            return None
        if names and value not in range(len(names)):
            raise UserError(f"{value!r} under {column!r} is not one of its {len(names)} classes.")
        return names[value] if names else value

    return zip(archive.stamps, map(named, archive.file.read([column])[0].to_pylist()), strict=True)


def tar_labels(archive: Archive, pictures: list[str], wanted: str | None) -> Iterator[tuple[str, Any]]:
    """A sample's files share their name up to its first dot. Its label is its .cls file, or a field of its .json."""
    for picture in pictures:
        sample = re.sub(r"\.[^/]*$", "", picture)
        if (own := f"{sample}.{wanted or 'cls'}") in archive.stamps:
            yield picture, archive.read(own).decode()
        elif f"{sample}.json" in archive.stamps:
            try:
                fields = dict(json.loads(archive.read(f"{sample}.json")))
            except ValueError, TypeError:
                raise UserError(f"{sample}.json is not a JSON object.") from None
            place = label_column(list(fields), wanted)
            if place is not None:
                yield picture, list(fields.values())[place]
