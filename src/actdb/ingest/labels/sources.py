"""Telling what kind of labels a path holds, reading them, and knowing when they have changed."""

import hashlib
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from actdb.errors import UserError, require_extra
from actdb.files import file_sha256
from actdb.index.connection import Connection
from actdb.index.labels_writing import current_sources, images_stamp
from actdb.ingest.labels.matching import Matcher
from actdb.ingest.labels.records import Reading, Spool


@dataclass
class Labels:
    """A source that has been read, checked and matched to a dataset's file names."""

    location: Path
    reading: Reading
    spool: Spool
    stamp: str
    sha256: str


def read_labels(path: Path, file_names: Sequence[str], root: Path, index: Path) -> Labels:
    """Any fault shows here, before a model runs. `file_names` are relative to the folder or zip `root`."""
    require_extra("ingest", "ijson", "yaml", "pycocotools")
    location = path.expanduser().resolve()
    if not location.exists():
        raise UserError(f"There are no labels at {path}. Name a COCO or CSV file, a YOLO data.yaml, or a folder.")
    matcher, spool = Matcher(file_names, root.resolve()), Spool(index.parent)
    try:
        reading = read_any(location, matcher, spool)
    except UserError as error:
        raise UserError(f"Cannot use {path} as labels: {error}") from None
    except UnicodeError:
        raise UserError(f"Cannot use {path} as labels: it is not UTF-8 text. Save it as UTF-8.") from None
    reading.notes += matcher.notes
    return Labels(location, reading, spool, stamp_of(reading.inputs), contents_sha256(reading.inputs))


def read_any(path: Path, matcher: Matcher, spool: Spool) -> Reading:
    from actdb.ingest.labels.coco import read_coco

    return read_coco(path, matcher, spool)


def labels_are_current(connection: Connection, dataset_id: int, path: Path, source: str | None = None) -> bool:
    """Whether these labels were loaded, and neither they nor the dataset's images have changed since."""
    location = str(path.expanduser().resolve())
    return any(
        loaded["location"] == location
        and source in (None, loaded["name"])
        and loaded["images_stamp"] == images_stamp(connection, dataset_id)
        and loaded["stamp"] == stamp_of(map(Path, loaded["inputs"]))
        for loaded in current_sources(connection, dataset_id)
    )


def files_in(inputs: Iterable[Path]) -> Iterator[Path]:
    for path in inputs:
        if path.is_file():
            yield path


def stamp_of(inputs: Iterable[Path]) -> str:
    digest = hashlib.sha256()
    for path in files_in(inputs):
        status = path.stat()
        digest.update(os.fsencode(f"{path} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}\n"))
    return digest.hexdigest()


def contents_sha256(inputs: list[Path]) -> str:
    """A single file's own hash, or else a hash of the files' names and hashes."""
    hashes = [(path.name, file_sha256(path)) for path in files_in(inputs)]
    return hashes[0][1] if len(hashes) == 1 else hashlib.sha256(ascii(hashes).encode()).hexdigest()
