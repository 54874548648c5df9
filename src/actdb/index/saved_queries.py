"""The saved queries that an index holds."""

from actdb.index.connection import STORE, Connection
from actdb.queries.catalog import SavedQuery, parse


def stored_queries(connection: Connection, name: str | None = None) -> list[SavedQuery]:
    rows = connection.execute(
        f"SELECT name, source, topic FROM {STORE}.queries WHERE coalesce(name = ?, true) ORDER BY topic, name", [name]
    )
    return [parse(*row) for row in rows.fetchall()]
