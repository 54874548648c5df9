"""Units as cards, each with its own top crops."""

from collections.abc import Collection

from actdb.explorer.panels import Panel, add_pictures, fetch
from actdb.index.connection import Connection
from actdb.index.shown_sql import as_sql, call
from actdb.render.crops import TileStyle
from actdb.render.tiles import Row

# Every scan's layers, the default scan's first, with what pages say of the scan.
LAYERS = """SELECT l.scan, l.layer, l.channels, l.grid_rows, l.grid_cols, l.centres, l.basis, l.source_layer,
    l.is_sparse, l.active_features, l.variance_explained, s.kind,
    s.model, s.dataset, s.images, s.is_inception5h, s.is_probe, s.is_default, d.labelled, d.images AS all_images
FROM layers l JOIN scans s USING (scan) JOIN datasets d USING (dataset)
ORDER BY s.is_default DESC, s.is_probe, s.created_at, s.scan, list_position(s.layers, l.layer)"""


def categories_of(dataset: str) -> str:
    return f"SELECT category, images FROM categories WHERE dataset = {as_sql(dataset)} AND images > 0 ORDER BY category"


def add_crops(
    connection: Connection,
    rows: list[Row],
    scan: str,
    scanned: Collection[str],
    size: int,
    k: int = 4,
    pole: str = "max",
) -> Panel:
    """Give each row its unit's `crops`, which is None where the layer was not scanned. Returns their source."""
    units = list(dict.fromkeys(f"{row['layer']}:{row['channel']}" for row in rows if row["layer"] in scanned))
    crops = fetch(connection, call("unit_crops", units, k=k, pole=pole, scan=scan)) if units else Panel("")
    crops.error = crops.error or add_pictures(connection, crops.rows, TileStyle(size))
    by_unit: dict[tuple[str, int], list[Row]] = {}
    for crop in crops.rows:
        by_unit.setdefault((crop["layer"], crop["channel"]), []).append(crop)
    for row in rows:
        row["crops"] = by_unit.get((row["layer"], row["channel"]), []) if row["layer"] in scanned else None
    return Panel(crops.sql, error=crops.error)
