"""Changing an index. Every change is one transaction, after which the index is one whole file again."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import duckdb

from actdb.advice import advising
from actdb.errors import UserError
from actdb.index.connection import (
    Confinement,
    Connection,
    connect,
    format_version,
    log_file,
    parts_folder,
    plain_errors,
)
from actdb.index.migrated_copy import discard_stale_copies
from actdb.index.reading import stored_version
from actdb.index.transaction import transaction
from actdb.messages import say


@contextmanager
def writing(path: Path, *, create: bool = False, confinement: Confinement | None = None) -> Iterator[Connection]:
    """A transaction on the migrated index, whose views and saved queries are refreshed before it commits."""
    with advising(path), plain_errors():
        if create and not path.exists():
            with creating(path) as connection:
                yield connection
            return
        stored_version(path)  # Opening for writing would already touch a file that is not ours.
        with connect(path, read_only=False, confinement=confinement) as connection:
            try:
                with plain_errors(), transaction(connection, format_version(connection, path)):
                    yield connection
            except KeyboardInterrupt:
                say(f"Stopped. {path.name} has either all of this change or none of it.")
                raise
            try:
                connection.execute("CHECKPOINT")  # Closing would do it too, but hides a full disk.
            except duckdb.Error as error:
                raise UserError(
                    f"The change is safe in {path.name}.wal, but could not be merged into {path.name}: {error}\n"
                    "Keep the two files together, make room, and run the command again."
                ) from error
        discard_stale_copies()


@contextmanager
def creating(path: Path) -> Iterator[Connection]:
    """A new index is built aside and moved into place with its first contents, so a half-made one is never seen."""
    if log_file(path).exists():
        raise UserError(
            f"{log_file(path)} is left from an index that is gone. Restore that index, or delete this file."
        )
    with drafting(path) as draft:
        with connect(draft, read_only=False) as connection:
            with transaction(connection, None):
                yield connection
            connection.execute("CHECKPOINT")
        draft.replace(path)


@contextmanager
def drafting(path: Path) -> Iterator[Path]:
    """Where to build a database that is to take the place of `path` once it is whole. Needs the ingest lock."""
    draft = parts_folder(path) / "draft.duckdb"

    def clear() -> None:
        draft.unlink(missing_ok=True)
        log_file(draft).unlink(missing_ok=True)

    clear()
    try:
        yield draft
    finally:
        clear()
