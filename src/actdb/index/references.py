"""Removing rows together with all that refers to them. A column named after a table's key refers to that table."""

from actdb.index.compaction import mark_remains
from actdb.index.connection import STORE, Connection

# In an order such that a table refers only to those above it.
OWNERS = {
    "dataset_id": "datasets",
    "scan_id": "scans",
    "layer_id": "layers",
    "label_source_id": "label_sources",
    "image_key": "images",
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
    """Delete what refers to something deleted, and the images that no scan holds."""
    for deleting_images in (True, False):
        for _, column, orphans in references(connection):
            if (column == "image_key") != deleting_images:
                connection.execute(f"DELETE {orphans}")
        if deleting_images:
            connection.execute(
                f"DELETE FROM {STORE}.images WHERE image_key NOT IN (SELECT image_key FROM {STORE}.scan_images)"
            )


def remove_from_scan(connection: Connection, scan_id: int, image_keys: list[int]) -> None:
    """Take images out of one scan. Other scans keep them."""
    if not image_keys:
        return
    in_scan = {
        "scan_id": "scan_id = $scan",
        "layer_id": f"layer_id IN (SELECT layer_id FROM {STORE}.layers WHERE scan_id = $scan)",
    }
    for table, columns in store_columns(connection).items():
        condition = next((in_scan[column] for column in in_scan if column in columns), None)
        if condition and "image_key" in columns:
            connection.execute(
                f"DELETE FROM {STORE}.{table} WHERE {condition} AND image_key IN (SELECT unnest($keys))",
                {"scan": scan_id, "keys": image_keys},
            )
    sweep(connection)
    mark_remains(connection)
