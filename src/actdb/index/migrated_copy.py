"""A private, migrated copy of an index of an older format, so that one set of readers serves every format."""

import os
import shutil
from contextlib import suppress
from pathlib import Path

from actdb.errors import UserError
from actdb.files import cache_folder, fingerprint
from actdb.index.connection import connect, format_version, log_file
from actdb.index.objects import definitions_fingerprint
from actdb.index.transaction import transaction
from actdb.messages import byte_size, say

ORIGIN = "origin"


def copies_folder() -> Path:
    return cache_folder() / "migrated"


def folder_for(path: Path) -> Path:
    """It changes whenever the index does, or the views and queries that a migration would give it."""
    statuses = [file.stat() for file in (path, log_file(path)) if file.exists()]
    stamps = [[status.st_size, status.st_mtime_ns, status.st_ino] for status in statuses]
    return copies_folder() / fingerprint([str(path), stamps, definitions_fingerprint()])


def migrated_copy(path: Path) -> Path:
    folder = folder_for(path)
    copy = folder / "index" / path.name
    if copy.exists():
        return copy
    from filelock import FileLock

    try:
        copies_folder().mkdir(0o700, parents=True, exist_ok=True)
        with FileLock(copies_folder() / "lock"):
            if not copy.exists():
                discard_stale_copies()
                make_copy(path, copy)
    except OSError as error:
        raise UserError(
            f"{path.name} has an older format, and a migrated copy could not be made in {copies_folder()}: "
            f"{error.strerror}. Set ACTDB_CACHE to a folder with room, or migrate the file with `actdb upgrade`."
        ) from None
    return copy


def make_copy(path: Path, copy: Path) -> None:
    say(
        f"{path.name} has an older format, so it is read through a migrated copy of {byte_size(path.stat().st_size)} "
        f"in {copies_folder()}. `actdb upgrade` migrates the file itself, and deletes the copy."
    )
    folder = copy.parent.parent
    shutil.rmtree(folder, ignore_errors=True)
    draft = folder / "draft" / path.name
    draft.parent.mkdir(parents=True)
    try:
        (folder / ORIGIN).write_bytes(bytes(path))
        for source, target in ((log_file(path), log_file(draft)), (path, draft)):
            if source.exists():
                shutil.copyfile(source, target)
        if folder_for(path) != folder:
            raise UserError(f"{path.name} changed while it was being copied. Run this again.")
        with connect(draft, read_only=False) as connection:
            with transaction(connection, format_version(connection, path)):
                pass
            connection.execute("CHECKPOINT")
        draft.parent.rename(copy.parent)
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)
        raise


def discard_stale_copies() -> None:
    """A copy holds its index's pictures, so it goes once that index has changed or gone."""
    for origin in copies_folder().glob(f"*/{ORIGIN}"):
        with suppress(OSError):
            if folder_for(Path(os.fsdecode(origin.read_bytes()))) != origin.parent:
                shutil.rmtree(origin.parent)
