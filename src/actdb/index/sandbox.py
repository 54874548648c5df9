"""A connection for SQL that comes from a web page: besides being confined like any other, it has a limit of memory.

DuckDB's memory limit is no hard cap, and its time limit misses some work, so the caller must also watch the process.
"""

from contextlib import AbstractContextManager
from pathlib import Path

from actdb.errors import UserError
from actdb.index.connection import Confinement, Connection, scalar
from actdb.index.questions import Result, ask
from actdb.index.reading import reading

# PIVOT is a MULTI. On a read-only connection CREATE makes only temporary objects, which go when it closes.
READING_STATEMENTS = {"SELECT", "MULTI", "CREATE", "EXPLAIN", "PRAGMA", "CALL"}


def confined(path: Path, memory_bytes: int) -> AbstractContextManager[Connection]:
    return reading(path, Confinement(memory_bytes=memory_bytes))


def ask_to_read(connection: Connection, sql: str) -> Result:
    """The connection is what enforces this. Checking first only gives the better message."""
    for statement in connection.extract_statements(sql):
        if statement.type.name not in READING_STATEMENTS:
            raise UserError(f"SQL here only reads the index, so {statement.type.name} is refused.")
    return ask(connection, sql)


def whole_result(result: Result, max_rows: int) -> Result:
    """Run the query once and keep its rows. A file that was silently cut short would pass for the whole answer."""
    connection = result.connection
    connection.execute(f"CREATE OR REPLACE TEMP TABLE _actdb_kept AS {result.select('*', f'LIMIT {max_rows + 1}').sql}")
    if scalar(connection, "SELECT count(*) FROM temp._actdb_kept") > max_rows:
        raise UserError(f"A download holds at most {max_rows:,} rows. Add a LIMIT, or use `actdb query SQL -o FILE`.")
    return Result(connection, "FROM temp._actdb_kept", {})
