"""Adding a scan of pictures to the index, inside the caller's transaction."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from actdb.index.connection import STORE, Connection, scalar
from actdb.index.publish.layers import PartFiles, add_layer
from actdb.index.publish.scans import ScanRows, about_scan, read_inputs, save_scan
from actdb.index.publish.top_maps import add_top_maps, maps_table_name
from actdb.index.references import remove_from_scan
from actdb.index.rows import insert_table, new_ids

PICTURES = pa.schema(
    [(name, pa.string()) for name in ("file_name", "stamp", "problem", "sha256")]
    + [(name, pa.int32()) for name in ("width", "height", "orientation")]
    + [(name, pa.float64()) for name in ("view_x", "view_y", "view_width", "view_height")]
    + [("preview", pa.binary())]
)
PREVIEWS = pa.schema([("input_key", pa.int32()), ("jpeg", pa.binary())])


@dataclass
class ScanChange(ScanRows):
    """All that an ingest does to a scan besides its parts."""

    adopts: tuple[str, ...] = ()  # Scans that turn out to be of this model.
    new_names: dict[int, str] = field(default_factory=dict)
    new_stamps: dict[int, str] = field(default_factory=dict)  # Of images whose files were touched but are the same.
    remove: list[str] = field(default_factory=list)
    no_longer_skipped: list[str] = field(default_factory=list)


def publish_images(connection: Connection, change: ScanChange, parts: Sequence[PartFiles]) -> tuple[int, int]:
    """Return the ids of the dataset and the scan."""
    for name in change.adopts:
        adopt_scan(connection, name, change.model["model_fingerprint"])
    dataset_id, scan_id = save_scan(connection, change, parts)

    connection.execute(
        f"""UPDATE {STORE}.images m SET former_name = coalesce(m.former_name, i.name) FROM {STORE}.inputs i
        WHERE i.input_key = m.input_key AND i.input_key IN (SELECT unnest(?::INTEGER[]))""",
        [list(change.new_names)],
    )
    for table, column, values in (("inputs", "name", change.new_names), ("images", "stamp", change.new_stamps)):
        connection.execute(
            f"""UPDATE {STORE}.{table} i SET {column} = n.value
            FROM (SELECT unnest(?::INTEGER[]) AS input_key, unnest(?::VARCHAR[]) AS value) n
            WHERE i.input_key = n.input_key""",
            [list(values), list(values.values())],
        )
    connection.execute(
        f"DELETE FROM {STORE}.skipped WHERE scan_id = ? AND file_name IN (SELECT unnest(?::VARCHAR[]))",
        [scan_id, change.no_longer_skipped],
    )
    leaving = scalar(
        connection,
        f"""SELECT coalesce(list(input_key), []) FROM {STORE}.scan_images JOIN {STORE}.image_details USING (input_key)
        WHERE scan_id = ? AND file_name IN (SELECT unnest(?::VARCHAR[]))""",
        [scan_id, change.remove],
    )
    if parts:
        leaving += add_parts(connection, dataset_id, scan_id, parts)
    remove_from_scan(connection, scan_id, leaving)
    return dataset_id, scan_id


def adopt_scan(connection: Connection, name: str, model_fingerprint: str) -> None:
    """The scan keeps the notes that it showed."""
    connection.execute(
        f"""INSERT INTO {STORE}.notes
        SELECT $model, layer, channel, note FROM {STORE}.notes JOIN {STORE}.scans s USING (model_fingerprint)
        WHERE s.name = $name AND (layer, channel) NOT IN (
            SELECT (layer, channel) FROM {STORE}.notes WHERE model_fingerprint = $model
        )""",
        {"model": model_fingerprint, "name": name},
    )
    connection.execute(f"UPDATE {STORE}.scans SET model_fingerprint = ? WHERE name = ?", [model_fingerprint, name])


def add_parts(connection: Connection, dataset_id: int, scan_id: int, parts: Sequence[PartFiles]) -> list[int]:
    """Return the keys of the scan's images whose place a changed picture has taken."""
    tables = [read_inputs(part, [name for name in PICTURES.names if name != "preview"]) for part in parts]
    pictures = pa.concat_tables(tables)
    connection.register("pictures", pictures.append_column("place", pa.array(np.arange(len(pictures)))))
    ids = {
        "dataset": dataset_id,
        "scan": scan_id,
        "first_key": scalar(connection, f"SELECT next_id FROM {STORE}.about"),
    }
    for name, value in ids.items():
        connection.execute(f"SET VARIABLE {name} = ?", [value])
    connection.execute(ADD_PICTURES)
    new_ids(connection, scalar(connection, "SELECT count(*) FROM arrived WHERE is_new"))
    found = connection.execute("SELECT place, input_key, wants_preview FROM arrived").fetchnumpy()
    replaced: list[int] = scalar(connection, REPLACED)
    connection.execute("DROP TABLE arrived")
    connection.unregister("pictures")

    def by_part(wanted: np.ndarray) -> list[np.ndarray]:
        keys = np.zeros(len(pictures), np.int32)
        keys[found["place"][wanted]] = found["input_key"][wanted]
        return np.split(keys, np.cumsum([len(table) for table in tables])[:-1])

    previews = preview_batches(parts, by_part(found["wants_preview"]))
    insert_table(connection, "previews", pa.RecordBatchReader.from_batches(PREVIEWS, previews))
    for layer in about_scan(parts[0])["layers"]:
        layer_id = add_layer(connection, scan_id, layer, parts, by_part(found["input_key"] != 0))
        if (name := maps_table_name(layer["name"])) in parts[0]:
            add_top_maps(connection, layer_id, [part[name] for part in parts], by_part(found["input_key"] != 0))
        reconcile_layer(connection, layer_id, layer)
    return replaced


def reconcile_layer(connection: Connection, layer_id: int, found: dict[str, Any]) -> None:
    """Keep what this run learnt of a layer. Places that failed their experiment, now or before, are erased."""
    this = f"layer_id = {layer_id:d}"
    connection.execute(f"UPDATE {STORE}.layers SET feeds_relu = ? WHERE {this}", [found["feeds_relu"]])
    if (scalar(connection, f"SELECT centres FROM {STORE}.layers WHERE {this}") == "none") != (
        found["centres"] == "none"
    ):
        connection.execute(
            f"""UPDATE {STORE}.layers SET centres = 'none', grid_rows = 1, grid_cols = 1 WHERE {this};
            UPDATE {STORE}.layer_inputs SET positions = 1 WHERE {this};
            UPDATE {STORE}.peaks SET max_position = 0, min_position = 0 WHERE {this};
            DELETE FROM {STORE}.top_maps WHERE {this}; DELETE FROM {STORE}.maps WHERE {this};
            DELETE FROM {STORE}.region_cells WHERE {this}; DELETE FROM {STORE}.unit_rankings WHERE {this}"""
        )


def preview_batches(parts: Sequence[PartFiles], keys: Sequence[np.ndarray]) -> Iterator[pa.RecordBatch]:
    for part, part_keys in zip(parts, keys, strict=True):
        jpegs = read_inputs(part, ["preview"])["preview"]
        table = pa.table([part_keys, jpegs], schema=PREVIEWS)
        yield from table.filter((part_keys != 0) & jpegs.is_valid().to_numpy()).to_batches()


# New images get their keys in order of file name, so the keys do not depend on how the work was cut up.
ADD_PICTURES = f"""
DELETE FROM {STORE}.skipped WHERE scan_id = getvariable('scan') AND file_name IN (SELECT file_name FROM pictures);
INSERT INTO {STORE}.skipped
SELECT getvariable('scan'), file_name, stamp, problem FROM pictures WHERE problem IS NOT NULL ORDER BY file_name;

CREATE TEMP TABLE arrived AS
SELECT
    p.*, i.input_key IS NULL AS is_new,
    coalesce(
        i.input_key, getvariable('first_key') - 1 + row_number() OVER (PARTITION BY is_new ORDER BY p.file_name)
    )::INTEGER AS input_key,
    is_new OR i.input_key NOT IN (SELECT input_key FROM {STORE}.previews) AS wants_preview
FROM pictures p
LEFT JOIN {STORE}.image_details i
    ON i.dataset_id = getvariable('dataset') AND i.file_name = p.file_name AND i.sha256 = p.sha256
WHERE p.problem IS NULL;

UPDATE {STORE}.inputs i SET is_current = (i.input_key = a.input_key)
FROM arrived a WHERE i.dataset_id = getvariable('dataset') AND i.name = a.file_name;
UPDATE {STORE}.images m SET stamp = a.stamp FROM arrived a WHERE m.input_key = a.input_key;
INSERT INTO {STORE}.inputs
SELECT input_key, getvariable('dataset'), file_name, sha256, true FROM arrived WHERE is_new ORDER BY input_key;
INSERT INTO {STORE}.images
SELECT input_key, stamp, width, height, orientation, NULL FROM arrived WHERE is_new ORDER BY input_key;
INSERT INTO {STORE}.scan_images
SELECT getvariable('scan'), input_key, view_x, view_y, view_width, view_height FROM arrived
WHERE input_key NOT IN (SELECT input_key FROM {STORE}.scan_images WHERE scan_id = getvariable('scan'))
ORDER BY input_key;
"""

REPLACED = f"""
SELECT coalesce(list(i.input_key), []) FROM {STORE}.scan_images v JOIN {STORE}.image_details i USING (input_key)
WHERE v.scan_id = getvariable('scan') AND NOT i.is_current AND i.file_name IN (SELECT file_name FROM arrived)
"""
