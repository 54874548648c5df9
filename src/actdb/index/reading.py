"""Opening an index to read, whichever released format it has."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from threading import Lock, get_ident

from actdb.advice import advising
from actdb.index import connection as opening
from actdb.index.connection import Confinement, Connection, connect, cursor, format_version, plain_errors, require_file
from actdb.index.turns import let_writer_in


@dataclass
class Readers:
    """This process's readers of one file.

    Closing any handle on a file gives up the whole process's lock on it, so none is closed until all are done.
    """

    instances: dict[Confinement, Connection] = field(default_factory=dict)
    threads: list[int] = field(default_factory=list)  # One for each reader.
    changing: Lock = field(default_factory=Lock)


readers: defaultdict[Path, Readers] = defaultdict(Readers)


@contextmanager
def reading(path: Path, confinement: Confinement | None = None) -> Iterator[Connection]:
    """A read-only connection. An index of an older format is left as it is, and read through a migrated copy."""
    with advising(path), plain_errors(), reading_as_stored(path, confinement) as connection:
        if format_version(connection, path) == opening.FORMAT_VERSION:
            yield connection
            return
    from actdb.index.migrated_copy import migrated_copy

    with advising(path), plain_errors(), reading_as_stored(migrated_copy(path), confinement) as connection:
        yield connection


def stored_version(path: Path) -> int:
    """The file's format version. Fails unless it is an index that this actdb knows how to read."""
    with reading_as_stored(path) as connection:
        return format_version(connection, path)


@contextmanager
def reading_as_stored(path: Path, confinement: Confinement | None = None) -> Iterator[Connection]:
    require_file(path)
    confinement, held = confinement or Confinement(), readers[path]
    if (thread := get_ident()) not in held.threads:  # Or it would wait for itself.
        let_writer_in(path)
    with held.changing:
        if confinement not in held.instances:
            held.instances[confinement] = connect(path, read_only=True, confinement=confinement)
        held.threads.append(thread)
    try:
        with cursor(held.instances[confinement]) as connection:
            yield connection
    finally:
        with held.changing:
            held.threads.remove(thread)
            while held.instances and not held.threads:
                held.instances.popitem()[1].close()
