"""Files that are whole or absent, and their hashes."""

import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from actdb.errors import UserError


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a draft beside `path` that takes its place only if the block succeeds."""
    draft = path.with_name(f".{os.getpid()}.{path.name}")
    try:
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def read_text(path: Path, most_bytes: int) -> str:
    """A user's text file. UTF-16 with no mark at its start decodes as UTF-8, but is full of NULs."""
    if path.stat().st_size > most_bytes:
        raise UserError(f"{path.name} is over {most_bytes / 10**6:,g} MB, which is the limit for such a file.")
    with suppress(UnicodeDecodeError):
        if "\0" not in (text := path.read_text(encoding="utf-8-sig")):
            return text
    raise UserError(f"{path.name} is not UTF-8 text. Save it as UTF-8.")


def check_output(path: Path, index: Path) -> None:
    if path.suffix == ".duckdb" or (path.exists() and index.exists() and path.samefile(index)):
        raise UserError(f"{path} is an index's name, and results never overwrite one. Choose another.")
    if not path.parent.is_dir():
        raise UserError(f"There is no folder {path.parent} to write {path.name} in.")
    if path.exists() and not path.is_file():
        raise UserError(f"{path} is not an ordinary file. Name a file to write.")


def file_sha256(*paths: Path) -> str:
    """Of several files, the SHA-256 of their bytes one after another."""
    digest = hashlib.sha256()
    for path in paths:
        with path.open("rb") as file:
            hashlib.file_digest(file, lambda: digest)
    return digest.hexdigest()


def fingerprint(settings: Any) -> str:
    """A short name that differs whenever the JSON values do."""
    return hashlib.sha256(json.dumps(settings, sort_keys=True).encode()).hexdigest()[:24]


def cache_folder() -> Path:
    """Where downloads and exported graphs are kept. All of it can be deleted."""
    from platformdirs import user_cache_dir

    return Path(os.environ.get("ACTDB_CACHE") or user_cache_dir("actdb", appauthor=False)).expanduser()
