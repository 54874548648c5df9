"""Removing rows together with all that refers to them. A column named after a table's key refers to that table."""

from actdb.index.compaction import mark_remains
from actdb.index.connection import STORE, Connection

# In an order such that a table refers only to those above it.
OWNERS = {
    "dataset_id": "datasets",
    "scan_id": "scans",
    "layer_id": "layers",
    "label_source_id": "label_sources",
    "document_key": "documents",
    "input_key": "inputs",
}


def store_columns(connection: Connection) -> dict[str, list[str]]:
    tables = connection.execute(
        f"""SELECT table_name, list(column_name)
        FROM duckdb_columns() JOIN duckdb_tables() USING (table_name, table_oid)
        WHERE duckdb_tables.schema_name = '{STORE}' AND duckdb_tables.database_name = current_database()
        GROUP BY table_name ORDER BY table_name"""
    )
    return dict(tables.fetchall())


def references(connection: Connection) -> list[tuple[str, str, str]]:
    """Each table and column that refers to another table, and SQL for the rows whose target is gone."""
    tables = store_columns(connection)
    return [
        (table, column, f"FROM {STORE}.{table} WHERE {column} NOT IN (SELECT {column} FROM {STORE}.{owner})")
        for column, owner in OWNERS.items()
        for table in tables
        if column in tables[table] and table != owner
    ]


def sweep(connection: Connection) -> None:
    """Delete what refers to something deleted, the inputs that no scan holds, and the documents with no passage."""

    def delete_orphans(*columns: str) -> None:
        for _, column, orphans in references(connection):
            if column in columns:
                connection.execute(f"DELETE {orphans}")

    delete_orphans("dataset_id", "scan_id", "layer_id", "label_source_id")
    for key, holder in (("input_key", "scan_inputs"), ("document_key", "passages")):
        connection.execute(f"DELETE FROM {STORE}.{OWNERS[key]} WHERE {key} NOT IN (SELECT {key} FROM {STORE}.{holder})")
        delete_orphans(key)


def remove_from_scan(connection: Connection, scan_id: int, input_keys: list[int]) -> None:
    """Take inputs out of one scan. Other scans keep them."""
    if not input_keys:
        return
    in_scan = {
        "scan_id": "scan_id = $scan",
        "layer_id": f"layer_id IN (SELECT layer_id FROM {STORE}.layers WHERE scan_id = $scan)",
    }
    for table, columns in store_columns(connection).items():
        condition = next((in_scan[column] for column in in_scan if column in columns), None)
        if condition and "input_key" in columns:
            connection.execute(
                f"DELETE FROM {STORE}.{table} WHERE {condition} AND input_key IN (SELECT unnest($keys))",
                {"scan": scan_id, "keys": input_keys},
            )
    sweep(connection)
    mark_remains(connection)
