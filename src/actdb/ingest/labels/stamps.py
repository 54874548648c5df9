"""Knowing whether a source's files have changed. A folder stands for the text and XML files under it."""

import hashlib
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from actdb.files import file_sha256
from actdb.ingest.labels.records import LabelOptions


def files_under(folder: Path, *suffixes: str) -> Iterator[Path]:
    seen = set()
    for parent, folders, files in os.walk(folder, followlinks=True):
        if (real := os.path.realpath(parent)) in seen:  # A link back up.
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith(".") and name != "__MACOSX")
        yield from (Path(parent, name) for name in sorted(files) if name.lower().endswith(suffixes) and name[0] != ".")


def files_in(inputs: Iterable[Path]) -> Iterator[Path]:
    for path in inputs:
        yield from filter(Path.is_file, files_under(path, ".txt", ".xml") if path.is_dir() else [path])


def stamp_of(inputs: Iterable[Path], options: LabelOptions) -> str:
    digest = hashlib.sha256(ascii(options).encode())
    for path in files_in(inputs):
        status = path.stat()
        digest.update(os.fsencode(f"{path} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}\n"))
    return digest.hexdigest()


def contents_sha256(inputs: list[Path]) -> str:
    """A single file's own hash, or else a hash of the files' names and hashes."""
    hashes = [(path.name, file_sha256(path)) for path in files_in(inputs)]
    return hashes[0][1] if len(hashes) == 1 else hashlib.sha256(ascii(hashes).encode()).hexdigest()
