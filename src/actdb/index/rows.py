"""Adding rows to the store, inside a transaction."""

from collections.abc import Mapping
from typing import Any

from actdb.index.connection import STORE, Connection, scalar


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
