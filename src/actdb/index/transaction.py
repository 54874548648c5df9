"""One transaction on an index: migrating it first, and making its views and saved queries afresh before it commits."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import duckdb

from actdb.errors import UserError
from actdb.index import connection as opening
from actdb.index.connection import STORE, Connection
from actdb.index.migrations import MIGRATIONS
from actdb.index.objects import has_helpers, install_helpers, install_objects
from actdb.index.summaries import rebuild_all_summaries

DEFAULT_MEMORY_MB = 512


def limit_memory(connection: Connection) -> None:
    """DuckDB spills to disk past the limit. Left alone, it caches all that it writes."""
    megabytes = os.environ.get("ACTDB_MEMORY", str(DEFAULT_MEMORY_MB))
    if not megabytes.isdecimal():
        raise UserError(f"ACTDB_MEMORY must be a number of megabytes, not {megabytes!r}.")
    connection.execute(f"SET memory_limit = '{int(megabytes)}MB'")


@contextmanager
def transaction(connection: Connection, version: int | None) -> Iterator[None]:
    """`version` is None for an empty database. If the block fails, closing the connection rolls it back."""
    limit_memory(connection)
    connection.execute("BEGIN")
    try:
        if version is None:
            create_schema(connection)
        elif version < opening.FORMAT_VERSION:
            migrate(connection, version)
        if not has_helpers(connection):
            install_helpers(connection)
        yield
        install_objects(connection)
        connection.execute("COMMIT")
    except duckdb.OutOfMemoryException as error:
        raise UserError(
            "Writing to the index needed more memory than its limit, so nothing was changed. Set ACTDB_MEMORY to more "
            f"megabytes than {os.environ.get('ACTDB_MEMORY', DEFAULT_MEMORY_MB)}, and run this again."
        ) from error


def create_schema(connection: Connection) -> None:
    connection.execute(f"CREATE SCHEMA {STORE}")
    for script in sorted(Path(__file__).parent.glob("schema/*.sql")):
        connection.execute(script.read_text(encoding="utf-8"))
    connection.execute(f"INSERT INTO {STORE}.about (format_version) VALUES (?)", [opening.FORMAT_VERSION])


def migrate(connection: Connection, version: int) -> None:
    for target in range(version + 1, opening.FORMAT_VERSION + 1):
        MIGRATIONS[target](connection)
    connection.execute(f"UPDATE {STORE}.about SET format_version = ?", [opening.FORMAT_VERSION])
    install_helpers(connection)
    rebuild_all_summaries(connection)
