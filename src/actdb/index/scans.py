"""What the index already holds of a dataset and a scan, for planning an ingest."""

import json
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from actdb.index.connection import STORE, Connection, records, scalar

DATASET_IMAGES = f"SELECT input_key FROM {STORE}.inputs JOIN {STORE}.datasets d USING (dataset_id) WHERE d.name = ?"


class StoredImage(NamedTuple):
    input_key: int
    sha256: str
    stamp: str
    has_preview: bool


@dataclass(frozen=True)
class StoredScan:
    """`layers` gives the keys of the images that each layer holds, and `skipped` each file's stamp and reason."""

    layers: dict[str, set[int]] = field(default_factory=dict)
    file_names: set[str] = field(default_factory=set)
    skipped: dict[str, tuple[str, str]] = field(default_factory=dict)
    untested: set[str] = field(default_factory=set)  # Layers from format 1, whose places no experiment has checked.


def datasets(connection: Connection) -> list[dict[str, Any]]:
    return records(connection, f"FROM {STORE}.datasets ORDER BY dataset_id")


def scans(connection: Connection) -> list[dict[str, Any]]:
    return with_responses(
        records(
            connection,
            f"""SELECT s.*, d.name AS dataset, d.kind, d.root, d.is_probe, d.white, m.files_fingerprint, m.response
            FROM {STORE}.scans s JOIN {STORE}.datasets d USING (dataset_id)
            LEFT JOIN {STORE}.models m USING (model_fingerprint) ORDER BY scan_id""",
        )
    )


def models(connection: Connection) -> list[dict[str, Any]]:
    return with_responses(records(connection, f"FROM {STORE}.models"))


def with_responses(rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
    return [row | {"response": json.loads(row["response"] or "null")} for row in rows]


def current_images(connection: Connection, dataset_id: int) -> dict[str, StoredImage]:
    rows = connection.execute(
        f"""SELECT file_name, input_key, sha256, stamp, input_key IN (SELECT input_key FROM {STORE}.previews)
        FROM {STORE}.image_details WHERE dataset_id = ? AND is_current""",
        [dataset_id],
    )
    return {file_name: StoredImage(*rest) for file_name, *rest in rows.fetchall()}


def layer_keys(connection: Connection, scan_id: int) -> dict[str, set[int]]:
    """The keys of the inputs that each layer of a scan holds."""
    held = connection.execute(
        f"""SELECT l.name, list(h.input_key) FROM {STORE}.layers l LEFT JOIN {STORE}.layer_inputs h USING (layer_id)
        WHERE l.scan_id = ? GROUP BY l.name, layer_id ORDER BY layer_id""",
        [scan_id],
    )
    return {name: set(keys) - {None} for name, keys in held.fetchall()}


def stored_scan(connection: Connection, scan_id: int) -> StoredScan:
    def rows(sql: str) -> list[Any]:
        return connection.execute(sql, [scan_id]).fetchall()

    names = rows(
        f"SELECT file_name FROM {STORE}.scan_images JOIN {STORE}.image_details USING (input_key) WHERE scan_id = ?"
    )
    return StoredScan(
        layer_keys(connection, scan_id),
        {name for (name,) in names},
        dict(rows(f"SELECT file_name, (stamp, reason) FROM {STORE}.skipped WHERE scan_id = ?")),
        {name for (name,) in rows(f"SELECT name FROM {STORE}.layers WHERE scan_id = ? AND feeds_relu IS NULL")},
    )


def skipped_names(connection: Connection, dataset_id: int) -> set[str]:
    names = f"SELECT file_name FROM {STORE}.skipped JOIN {STORE}.scans USING (scan_id) WHERE dataset_id = ?"
    return {name for (name,) in connection.execute(names, [dataset_id]).fetchall()}


def preview_count(connection: Connection, dataset: str | None = None) -> int:
    """Of one dataset, or of the whole file, since that is what gets shared."""
    within = "" if dataset is None else f" WHERE input_key IN ({DATASET_IMAGES})"
    return int(
        scalar(connection, f"SELECT count(*) FROM {STORE}.previews{within}", None if dataset is None else [dataset])
    )


def scan_counts(connection: Connection, scan: str) -> dict[str, Any]:
    """How many inputs a scan has, how many of them have labels, and which are skipped, damaged or copies."""
    return records(
        connection,
        f"""SELECT
            count(v.input_key) AS images,
            count(*) FILTER (v.input_key IN (SELECT input_key FROM {STORE}.input_labels)) AS labelled,
            (SELECT count(*) FROM {STORE}.skipped_files k WHERE k.scan_id = s.scan_id) AS skipped,
            (SELECT min(file_name || ': ' || reason) FROM {STORE}.skipped_files k WHERE k.scan_id = s.scan_id)
                AS first_skipped,
            (SELECT list(file_name || ': ' || reason ORDER BY file_name) FROM (
                FROM {STORE}.skipped EXCEPT FROM {STORE}.skipped_files
            ) k WHERE k.scan_id = s.scan_id) AS damaged,
            (SELECT list(names ORDER BY names) FROM (
                SELECT list(file_name ORDER BY file_name) AS names
                FROM {STORE}.image_details JOIN {STORE}.scan_images h USING (input_key) WHERE h.scan_id = s.scan_id
                GROUP BY sha256 HAVING count(*) > 1
            )) AS copies
        FROM {STORE}.scans s LEFT JOIN {STORE}.scan_inputs v ON v.scan_id = s.scan_id
        WHERE s.name = ? GROUP BY s.scan_id""",
        [scan],
    )[0]
