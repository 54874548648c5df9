"""Adding a scan's parts to the index, inside the caller's transaction."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

import numpy as np
import pyarrow as pa

from actdb.errors import UserError
from actdb.index.connection import STORE, Connection, scalar
from actdb.index.publish.scan_parts import (
    ACTIVATIONS,
    PICTURES,
    PartFiles,
    about_scan,
    activation_batches,
    layer_table_name,
    read_pictures,
)
from actdb.index.references import remove_from_scan
from actdb.index.rows import insert_row, insert_table, new_ids
from actdb.index.scans import layer_images


@dataclass
class ScanChange:
    """All that an ingest does to a scan besides its parts. `dataset`, `scan` and `model` are rows of the store."""

    dataset: dict[str, Any]
    scan: dict[str, Any]
    model: dict[str, Any]
    adopts: tuple[str, ...] = ()  # Scans that turn out to be of this model.
    new_names: dict[int, str] = field(default_factory=dict)
    new_stamps: dict[int, str] = field(default_factory=dict)  # Of images whose files were touched but are the same.
    remove: list[str] = field(default_factory=list)
    no_longer_skipped: list[str] = field(default_factory=list)


def publish_scan(connection: Connection, change: ScanChange, parts: Sequence[PartFiles]) -> tuple[int, int]:
    """Return the ids of the dataset and the scan."""
    dataset_id = save_row(connection, "datasets", "dataset_id", change.dataset)
    for name in change.adopts:
        adopt_scan(connection, name, change.model["model_fingerprint"])
    now = datetime.now(UTC).replace(tzinfo=None, microsecond=0)
    scan = change.scan | {"dataset_id": dataset_id, "updated_at": now}
    if parts:
        scan |= model_columns(connection, change.scan["name"], parts)
    scan_id = save_row(connection, "scans", "scan_id", scan, created_at=now)
    save_model(connection, change.model, about_scan(parts[0])["response"] if parts else None)

    connection.execute(
        f"""UPDATE {STORE}.images SET former_name = coalesce(former_name, file_name)
        WHERE image_key IN (SELECT unnest(?::INTEGER[]))""",
        [list(change.new_names)],
    )
    for column, values in (("file_name", change.new_names), ("stamp", change.new_stamps)):
        connection.execute(
            f"""UPDATE {STORE}.images i SET {column} = n.value
            FROM (SELECT unnest(?::INTEGER[]) AS image_key, unnest(?::VARCHAR[]) AS value) n
            WHERE i.image_key = n.image_key""",
            [list(values), list(values.values())],
        )
    connection.execute(
        f"DELETE FROM {STORE}.skipped WHERE scan_id = ? AND file_name IN (SELECT unnest(?::VARCHAR[]))",
        [scan_id, change.no_longer_skipped],
    )
    leaving = scalar(
        connection,
        f"""SELECT coalesce(list(image_key), []) FROM {STORE}.scan_images JOIN {STORE}.images USING (image_key)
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


def save_row(connection: Connection, table: str, key: str, row: dict[str, Any], **if_new: Any) -> int:
    """Update the row of that name or add it, and return its id."""
    row_id: int | None = scalar(connection, f"SELECT {key} FROM {STORE}.{table} WHERE name = ?", [row["name"]])
    if row_id is None:
        row_id = new_ids(connection)
        insert_row(connection, table, row | if_new | {key: row_id})
    else:
        settings = ", ".join(f"{column} = ?" for column in row)
        connection.execute(f"UPDATE {STORE}.{table} SET {settings} WHERE {key} = ?", [*row.values(), row_id])
    return row_id


def save_model(connection: Connection, model: dict[str, Any], computed: Any) -> None:
    """The first response stays, so that small differences cannot add up."""
    known = f"DELETE FROM {STORE}.models WHERE model_fingerprint = ? RETURNING response"
    response = model["response"] or computed
    kept = scalar(connection, known, [model["model_fingerprint"]]) or (json.dumps(response) if response else None)
    insert_row(connection, "models", model | {"response": kept})


def model_columns(connection: Connection, scan: str, parts: Sequence[PartFiles]) -> dict[str, Any]:
    abouts = [about_scan(part) for part in parts]
    preprocessing = abouts[-1]["preprocessing"]
    before = connection.execute(f"SELECT preprocessing, runtime FROM {STORE}.scans WHERE name = ?", [scan]).fetchall()
    if any(json.loads(stored) != preprocessing for stored, _ in before):
        raise UserError(f"The model's library now preprocesses pictures otherwise than for {scan}. Use a new --scan.")
    runtimes = {about["runtime"] for about in abouts} | {name for _, names in before for name in names.split(", ")}
    return {
        "preprocessing": json.dumps(preprocessing),
        "input_width": preprocessing["crop"][0],
        "input_height": preprocessing["crop"][1],
        "runtime": ", ".join(sorted(runtimes)),
        "versions": json.dumps(abouts[-1]["versions"]),
    }


def add_parts(connection: Connection, dataset_id: int, scan_id: int, parts: Sequence[PartFiles]) -> list[int]:
    """Return the keys of the scan's images whose place a changed picture has taken."""
    tables = [read_pictures(part, [name for name in PICTURES.names if name != "preview"]) for part in parts]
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
    found = connection.execute("SELECT place, image_key, wants_preview FROM arrived").fetchnumpy()
    replaced: list[int] = scalar(connection, REPLACED)
    connection.execute("DROP TABLE arrived")
    connection.unregister("pictures")

    def by_part(wanted: np.ndarray) -> list[np.ndarray]:
        keys = np.zeros(len(pictures), np.int32)
        keys[found["place"][wanted]] = found["image_key"][wanted]
        return np.split(keys, np.cumsum([len(table) for table in tables])[:-1])

    previews = preview_batches(parts, by_part(found["wants_preview"]))
    insert_table(connection, "previews", pa.RecordBatchReader.from_batches(PREVIEWS, previews))
    for layer in about_scan(parts[0])["layers"]:
        named = f"SELECT layer_id FROM {STORE}.layers WHERE scan_id = ? AND name = ?"
        layer_id = scalar(connection, named, [scan_id, layer["name"]])
        if layer_id is None:
            layer_id = new_ids(connection)
            insert_row(connection, "layers", layer | {"layer_id": layer_id, "scan_id": scan_id})
        is_lacking = ~np.isin(found["image_key"], list(layer_images(connection, layer_id)))
        keys, added = by_part(is_lacking), np.sort(found["image_key"][is_lacking])
        insert_table(
            connection, "layer_images", pa.table({"layer_id": np.full_like(added, layer_id), "image_key": added})
        )
        files = [part[layer_table_name(layer["name"])] for part in parts]
        batches = activation_batches(files, keys, layer_id, layer["channels"])
        insert_table(connection, "activations", pa.RecordBatchReader.from_batches(ACTIVATIONS, batches))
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
            UPDATE {STORE}.activations SET max_row = 0, max_col = 0, min_row = 0, min_col = 0 WHERE {this};
            DELETE FROM {STORE}.object_cells WHERE {this}; DELETE FROM {STORE}.unit_profiles WHERE {this}"""
        )


def preview_batches(parts: Sequence[PartFiles], keys: Sequence[np.ndarray]) -> Iterator[pa.RecordBatch]:
    for part, part_keys in zip(parts, keys, strict=True):
        jpegs = read_pictures(part, ["preview"])["preview"]
        table = pa.table([part_keys, jpegs], schema=PREVIEWS)
        yield from table.filter((part_keys != 0) & jpegs.is_valid().to_numpy()).to_batches()


PREVIEWS = pa.schema([("image_key", pa.int32()), ("jpeg", pa.binary())])

# New images get their keys in order of file name, so the keys do not depend on how the work was cut up.
ADD_PICTURES = f"""
DELETE FROM {STORE}.skipped WHERE scan_id = getvariable('scan') AND file_name IN (SELECT file_name FROM pictures);
INSERT INTO {STORE}.skipped
SELECT getvariable('scan'), file_name, stamp, problem FROM pictures WHERE problem IS NOT NULL ORDER BY file_name;

CREATE TEMP TABLE arrived AS
SELECT
    p.*, i.image_key IS NULL AS is_new,
    coalesce(
        i.image_key, getvariable('first_key') - 1 + row_number() OVER (PARTITION BY is_new ORDER BY p.file_name)
    )::INTEGER AS image_key,
    is_new OR i.image_key NOT IN (SELECT image_key FROM {STORE}.previews) AS wants_preview
FROM pictures p
LEFT JOIN {STORE}.images i
    ON i.dataset_id = getvariable('dataset') AND i.file_name = p.file_name AND i.sha256 = p.sha256
WHERE p.problem IS NULL;

UPDATE {STORE}.images i SET is_current = (i.image_key = a.image_key), stamp = a.stamp
FROM arrived a WHERE i.dataset_id = getvariable('dataset') AND i.file_name = a.file_name;

INSERT INTO {STORE}.images
SELECT image_key, getvariable('dataset'), file_name, sha256, stamp, width, height, orientation, true, NULL
FROM arrived WHERE is_new ORDER BY image_key;

INSERT INTO {STORE}.scan_images
SELECT getvariable('scan'), image_key, view_x, view_y, view_width, view_height FROM arrived
WHERE image_key NOT IN (SELECT image_key FROM {STORE}.scan_images WHERE scan_id = getvariable('scan'))
ORDER BY image_key;
"""

REPLACED = f"""
SELECT coalesce(list(i.image_key), []) FROM {STORE}.scan_images v JOIN {STORE}.images i USING (image_key)
WHERE v.scan_id = getvariable('scan') AND NOT i.is_current AND i.file_name IN (SELECT file_name FROM arrived)
"""
