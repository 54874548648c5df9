"""Copying an index into a new file. DuckDB's never shrink, and keep the bytes of whatever was deleted."""

import os
import shutil
from contextlib import suppress
from pathlib import Path

import duckdb

from actdb.errors import UserError
from actdb.index.connection import (
    OLDEST_DUCKDB,
    STORE,
    Confinement,
    Connection,
    connect,
    identifier,
    literal,
    log_file,
    plain_message,
    records,
    scalar,
)
from actdb.index.reading import reading
from actdb.index.transaction import limit_memory
from actdb.index.writing import drafting

COPY = "_actdb_compacted"

# In order of making, so that a table comes after those that it refers to.
TABLES = """
SELECT t.schema_name, t.table_name, list(c.column_name ORDER BY c.column_index) AS columns
FROM duckdb_tables() t JOIN duckdb_columns() c USING (table_oid, database_name)
WHERE database_name = ? AND NOT c.is_generated
GROUP BY t.schema_name, t.table_name, table_oid ORDER BY table_oid
"""
SELF_REFERENCES = """
SELECT constraint_column_names, referenced_column_names FROM duckdb_constraints()
WHERE constraint_type = 'FOREIGN KEY' AND (database_name, schema_name, table_name) = (?, ?, ?)
    AND lower(referenced_table) = lower(table_name)
"""


def mark_remains(connection: Connection) -> None:
    """Record, in the transaction that removes something, that the file must be rewritten. A kill cannot lose that."""
    connection.execute(f"UPDATE {STORE}.about SET has_remains = true")


def has_remains(connection: Connection) -> bool:
    return bool(scalar(connection, f"SELECT has_remains FROM {STORE}.about"))


def erase_remains(path: Path) -> None:
    """Rewrite the file if something removed is still in its bytes. Use it inside `exclusive`."""
    with reading(path) as connection:
        if not has_remains(connection):
            return
    try:
        rewrite(path)
    except (UserError, OSError) as error:
        raise UserError(
            f"What was removed is gone from every query, but is still in the bytes of {path.name}: {error}\n"
            "Before you share the file, put that right and run `actdb compact`."
        ) from error


def rewrite(path: Path) -> None:
    """Use it inside `exclusive`."""
    with drafting(path) as draft:
        beside = [draft.with_name(f"{log_file(draft).name}.{stage}") for stage in ("checkpoint", "recovery")]
        # Held for writing until the new file is in place, so that nobody reads or changes the old one meanwhile.
        with connect(path, read_only=False, confinement=Confinement((draft, log_file(draft), *beside))) as connection:
            try:
                copy_database(connection, draft)
            except duckdb.Error as error:
                raise UserError(f"{path.name} could not be rewritten: {plain_message(error)}") from error
            copy_access(path, draft)
            with suppress(PermissionError):
                draft.replace(path)
        if draft.exists():  # Windows replaces no file that is open, which also keeps anyone else's from being replaced.
            draft.replace(path)


def copy_database(connection: Connection, draft: Path) -> None:
    old = scalar(connection, "SELECT current_database()")
    limit_memory(connection)
    connection.execute(
        "CHECKPOINT;"
        f"ATTACH {literal(str(draft))} AS {COPY} (STORAGE_VERSION '{OLDEST_DUCKDB}');"
        f"COPY FROM DATABASE {identifier(old)} TO {COPY} (SCHEMA)"
    )
    for table in records(connection, TABLES, [COPY]):
        copy_rows(connection, old, **table)
    connection.execute(f"UPDATE {COPY}.{STORE}.about SET has_remains = false; CHECKPOINT {COPY}; DETACH {COPY}")


def copy_rows(connection: Connection, old: str, schema_name: str, table_name: str, columns: list[str]) -> None:
    """A table with a foreign key to itself goes a generation at a time, as DuckDB wants a row's parent there first.

    See test_a_row_needs_its_parent_first.
    """

    def listed(names: list[str]) -> str:
        return ", ".join(map(identifier, names))

    source, target = (".".join(map(identifier, (name, schema_name, table_name))) for name in (old, COPY))
    insert = f"INSERT INTO {target} ({listed(columns)}) SELECT {listed(columns)} FROM"
    references = connection.execute(SELF_REFERENCES, [old, schema_name, table_name]).fetchall()
    if not references:
        connection.execute(f"{insert} {source}")
        return
    is_ready = " AND ".join(
        f"({' OR '.join(f'{identifier(name)} IS NULL' for name in own)} "
        f"OR ({listed(own)}) IN (SELECT ({listed(parent)}) FROM {target}))"
        for own, parent in references
    )
    connection.execute(f"CREATE OR REPLACE TEMP TABLE _actdb_waiting AS FROM {source}")
    while scalar(connection, "SELECT count(*) FROM _actdb_waiting"):
        connection.execute(
            "CREATE OR REPLACE TEMP TABLE _actdb_ready AS "
            f"SELECT rowid AS _actdb_row, * FROM _actdb_waiting WHERE {is_ready}"
        )
        if not scalar(connection, f"{insert} _actdb_ready"):
            raise UserError(f"Rows of your table {table_name} refer to each other in a circle, so it cannot be copied.")
        connection.execute("DELETE FROM _actdb_waiting WHERE rowid IN (SELECT _actdb_row FROM _actdb_ready)")


def copy_access(path: Path, draft: Path) -> None:
    """Whoever could use the old file can use the new one."""
    status = path.stat()
    if hasattr(os, "chown"):
        with suppress(PermissionError):  # Only root may give a file away.
            os.chown(draft, status.st_uid, -1)
        if draft.stat().st_gid != status.st_gid:
            try:
                os.chown(draft, -1, status.st_gid)
            except PermissionError:
                raise UserError(
                    f"You are not in the group of {path.name}, so a new file of yours would lock its members out."
                ) from None
    shutil.copystat(path, draft)  # With any access control list.
    draft.touch()
