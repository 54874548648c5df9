"""What drawing needs from the index: each image's file and preview, and where a scan's cells lie in it."""

from collections.abc import Collection, Iterable
from typing import Any

from actdb.index.connection import STORE, Connection, records


def key_list(keys: Iterable[int]) -> str:
    """Written out, since DuckDB cannot use a bound list to skip other rows. See test_a_bound_list_skips_no_rows."""
    return ", ".join(f"{key:d}" for key in keys) or "NULL"


def images_by_key(connection: Connection, keys: Collection[int]) -> dict[int, dict[str, Any]]:
    found = records(
        connection,
        f"""SELECT i.input_key AS image_key, i.file_name, i.sha256, i.width, i.height, d.root, d.white, t.categories
        FROM {STORE}.image_details i JOIN {STORE}.datasets d USING (dataset_id)
        LEFT JOIN {STORE}.input_labels t USING (input_key)
        WHERE i.input_key IN ({key_list(keys)})""",
    )
    return {image["image_key"]: image for image in found}


def keys_of_files(connection: Connection, file_names: Collection[str]) -> list[tuple[str, str, int]]:
    """The scan, file name and key of every scanned image with one of these names."""
    return connection.execute(
        f"""SELECT s.name, i.file_name, i.input_key
        FROM {STORE}.image_details i JOIN {STORE}.scan_images v USING (input_key) JOIN {STORE}.scans s USING (scan_id)
        WHERE i.file_name IN (SELECT unnest(?::VARCHAR[]))""",
        [list(file_names)],
    ).fetchall()


def previews_by_key(connection: Connection, keys: Collection[int]) -> dict[int, bytes]:
    rows = connection.execute(f"SELECT input_key, jpeg FROM {STORE}.previews WHERE input_key IN ({key_list(keys)})")
    return dict(rows.fetchall())


def cell_places(connection: Connection, cells: Collection[tuple[int, int, int]]) -> list[dict[str, Any]]:
    """For each image's key, row and column: its pixel and the model's window, in every layer that holds the image."""
    values = ", ".join(f"({key:d}, {row:d}, {col:d})" for key, row, col in cells)
    return records(
        connection,
        f"""SELECT
            c.* RENAME (input_key AS image_key), l.scan, l.layer, l.grid_rows, l.grid_cols,
            v.view_x, v.view_y, v.view_width, v.view_height,
            {STORE}.pixel_x(l, v, c.cell_col) AS x, {STORE}.pixel_y(l, v, c.cell_row) AS y
        FROM (VALUES {values}) c(input_key, cell_row, cell_col)
        JOIN {STORE}.scan_images v USING (input_key) JOIN {STORE}.layer_details l USING (scan_id)
        ORDER BY l.layer_id""",
    )


def scan_models(connection: Connection) -> dict[str, dict[str, Any]]:
    rows = records(connection, f"SELECT name, model, is_inception5h, weights_sha256 FROM {STORE}.scans")
    return {row["name"]: row for row in rows}


def unit_notes(connection: Connection) -> dict[tuple[str, str, int], str]:
    """Notes by scan, layer and channel."""
    rows = connection.execute(
        f"SELECT s.name, n.layer, n.channel, n.note FROM {STORE}.notes n JOIN {STORE}.scans s USING (model_fingerprint)"
    )
    return {(scan, layer, channel): note for scan, layer, channel, note in rows.fetchall()}
