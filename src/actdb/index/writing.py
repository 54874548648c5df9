"""Changing an index. Every change is one transaction, after which the index is one whole file again."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import duckdb

from actdb.errors import UserError
from actdb.index import connection as opening
from actdb.index.connection import STORE, Connection, configure, connect, format_version, plain_errors, reading, scalar
from actdb.index.objects import has_helpers, install_helpers, install_objects

FOLDER = Path(__file__).parent
MIGRATIONS = FOLDER / "migrations"
OLDEST_DUCKDB = "v1.4.0"
MEMORY_LIMIT = "512MB"  # DuckDB spills past this. Left alone, it caches all that it writes.


@contextmanager
def writing(path: Path, *, create: bool = False) -> Iterator[Connection]:
    """A transaction on the migrated index, whose views and saved queries are refreshed before it commits."""
    if create and not path.exists():
        with creating(path) as connection:
            yield connection
        return
    with reading(path):  # Opening for writing would already touch a file that is not ours.
        pass
    with connect(path, read_only=False) as connection, plain_errors():
        with transaction(connection, format_version(connection, path)):
            yield connection
        try:
            connection.execute("CHECKPOINT")  # Closing would do it too, but hides a full disk.
        except duckdb.Error as error:
            raise UserError(
                f"The change is safe in {path.name}.wal, but could not be merged into {path.name}: {error}\n"
                "Keep the two files together, make room, and run the command again."
            ) from error


@contextmanager
def creating(path: Path) -> Iterator[Connection]:
    """A new index is built aside and moved into place with its first contents, so a half-made one is never seen."""
    if log_file(path).exists():
        raise UserError(
            f"{log_file(path)} is left from an index that is gone. Restore that index, or delete this file."
        )
    config: dict[str, Any] = {"storage_compatibility_version": OLDEST_DUCKDB}
    with drafting(path) as draft, duckdb.connect(f"duckdb:{draft}", config=config) as connection:
        configure(connection, path, read_only=False)
        with transaction(connection, None):
            yield connection
        connection.execute("CHECKPOINT")


@contextmanager
def transaction(connection: Connection, version: int | None) -> Iterator[None]:
    """`version` is None for an empty database. If the block fails, closing the connection rolls it back."""
    connection.execute(f"SET memory_limit = '{MEMORY_LIMIT}'; BEGIN")
    if version is None:
        create_schema(connection)
    else:
        migrate(connection, version)
    if not has_helpers(connection):
        install_helpers(connection)
    yield
    install_objects(connection)
    connection.execute("COMMIT")


def create_schema(connection: Connection) -> None:
    connection.execute(f"CREATE SCHEMA {STORE}")
    for script in sorted(FOLDER.glob("schema/*.sql")):
        connection.execute(script.read_text(encoding="utf-8"))
    connection.execute(f"INSERT INTO {STORE}.about (format_version) VALUES (?)", [opening.FORMAT_VERSION])


@contextmanager
def drafting(path: Path) -> Iterator[Path]:
    """Where to build a database that takes the place of `path` once it is whole. Needs the ingest lock."""
    draft = opening.parts_folder(path) / "draft.duckdb"

    def clear() -> None:
        draft.unlink(missing_ok=True)
        log_file(draft).unlink(missing_ok=True)

    clear()
    try:
        with plain_errors():
            yield draft
        draft.replace(path)
    finally:
        clear()


def log_file(path: Path) -> Path:
    return path.with_name(path.name + ".wal")


def migrate(connection: Connection, version: int) -> None:
    """Format N is made from format N - 1 by migrations/N.sql."""
    for target in range(version + 1, opening.FORMAT_VERSION + 1):
        connection.execute((MIGRATIONS / f"{target}.sql").read_text(encoding="utf-8"))
        connection.execute(f"UPDATE {STORE}.about SET format_version = ?", [target])


def rebuild_summaries(connection: Connection, dataset_id: int) -> None:
    """Run every script in summaries/. To be called whenever a dataset's images, scans or labels change."""
    from actdb.index.profiles import refresh_profiles  # NumPy and Arrow would slow every other write.

    connection.execute("SET VARIABLE dataset_id = ?", [dataset_id])
    for script in sorted(FOLDER.glob("summaries/*.sql")):
        connection.execute(script.read_text(encoding="utf-8"))
    refresh_profiles(connection, dataset_id)


def new_ids(connection: Connection, count: int = 1) -> int:
    """The first of some consecutive ids that this index has never given to anything."""
    first: int = scalar(connection, f"SELECT next_id FROM {STORE}.about")
    connection.execute(f"UPDATE {STORE}.about SET next_id = ?", [first + count])
    return first


def insert_row(connection: Connection, table: str, row: Mapping[str, Any]) -> None:
    marks = ", ".join("?" * len(row))
    connection.execute(f"INSERT INTO {STORE}.{table} ({', '.join(row)}) VALUES ({marks})", list(row.values()))


def insert_table(connection: Connection, table: str, rows: Any) -> None:
    """Add an Arrow table or stream of batches, matching columns by name."""
    connection.register("arriving", rows)
    connection.execute(f"INSERT INTO {STORE}.{table} BY NAME FROM arriving")
    connection.unregister("arriving")
