"""One ingest at a time for each index, so that what it planned is still true when it publishes."""

import errno
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from actdb.advice import advising
from actdb.errors import UserError
from actdb.index import connection as opening
from actdb.index.connection import SPILL, has_unpublished_parts, log_file, no_locks, parts_folder, running_ingest
from actdb.index.reading import reading, stored_version
from actdb.index.writing import writing
from actdb.messages import say


@contextmanager
def exclusive(path: Path) -> Iterator[None]:
    """Hold off other ingests, but not readers. Fails at once if the index could not be published to.

    Inside it the index has the present format, so that an ingest plans with the tables that it will write to.
    """
    with advising(path), locked(path):
        if path.exists() and (log_file(path).exists() or stored_version(path) < opening.FORMAT_VERSION):
            with writing(path):  # This migrates, and folds in the log of a write that was cut short.
                pass
        yield
        if path.exists():
            finish_rankings(path)


def finish_rankings(path: Path) -> None:
    """The slowest summaries are worked out while readers are let in. The next ingest makes up for a kill here."""
    from actdb.index.summaries.units import overdue_rankings, store

    with reading(path) as connection:
        overdue = overdue_rankings(connection)
    if overdue:
        with writing(path) as connection:
            for layer, rankings in overdue:
                store(connection, "unit_rankings", layer, rankings)


@contextmanager
def locked(path: Path) -> Iterator[None]:
    if path.exists():
        stored_version(path)
    if not path.parent.is_dir():
        raise UserError(f"There is no folder {path.parent} to keep {path.name} in.")
    if not all(os.access(place, os.W_OK) for place in (path.parent, path) if place.exists()):
        raise UserError(f"{path} or its folder is read-only. Make it writable, or name another index with --db.")
    folder = parts_folder(path)
    lock = acquire(path, folder / "lock")
    try:
        (folder / "pid").write_text(str(os.getpid()))
        for leftover in folder.glob(f"{SPILL}-*"):
            shutil.rmtree(leftover)
        yield
    except UserError, OSError, MemoryError, KeyboardInterrupt:
        if has_unpublished_parts(path):
            say(
                f"Finished work is kept in {folder.name}, from this ingest or an earlier one. "
                "The ingest that made it carries on there when run again."
            )
        raise
    finally:
        (folder / "pid").unlink(missing_ok=True)
        with suppress(OSError):  # Other work may be waiting in the folder.
            (folder / "lock").unlink()
            folder.rmdir()
        lock.release()


def acquire(path: Path, lock_file: Path) -> FileLock:
    told = False
    while True:
        lock = FileLock(lock_file, fallback_to_soft=False)
        try:
            lock.acquire(timeout=0.5)
            return lock
        except FileNotFoundError:  # The last ingest removed the folder as it left.
            continue
        except Timeout:
            if not told:
                say(f"Waiting for process {running_ingest(path)}, which is adding to {path.name}. One may at a time.")
            told = True
        except OSError as error:
            if error.errno not in (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP):
                raise
            raise no_locks(path) from None


def discard_unpublished(path: Path) -> None:
    """Delete the parts of every interrupted ingest. Use it inside `exclusive`."""
    for job in parts_folder(path).iterdir():
        if job.is_dir():
            shutil.rmtree(job)
