"""What publishing any scan does, inside the caller's transaction."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from actdb.errors import UserError
from actdb.index.connection import STORE, Connection, scalar
from actdb.index.publish.layers import PartFiles
from actdb.index.rows import insert_row, new_ids

INPUTS = "inputs"  # The table of a part that has a row for each of its images or passages.


@dataclass
class ScanRows:
    """Rows of the store's tables datasets, scans and models."""

    dataset: dict[str, Any]
    scan: dict[str, Any]
    model: dict[str, Any]


def about_scan(part: PartFiles) -> dict[str, Any]:
    """The preprocessing, layers, runtime and versions that made a part."""
    return dict(json.loads(pq.read_schema(part[INPUTS]).metadata[b"about"]))


def read_inputs(part: PartFiles, columns: Sequence[str] | None = None) -> pa.Table:
    with pq.ParquetFile(part[INPUTS]) as file:
        return file.read(columns and list(columns)).replace_schema_metadata(None)


def save_scan(connection: Connection, rows: ScanRows, parts: Sequence[PartFiles]) -> tuple[int, int]:
    """Return the ids of the dataset and the scan."""
    dataset_id = save_row(connection, "datasets", "dataset_id", rows.dataset)
    now = datetime.now(UTC).replace(tzinfo=None, microsecond=0)
    scan = rows.scan | {"dataset_id": dataset_id, "updated_at": now}
    if parts:
        scan |= model_columns(connection, rows.scan["name"], parts)
    scan_id = save_row(connection, "scans", "scan_id", scan, created_at=now)
    save_model(connection, rows.model, about_scan(parts[0])["response"] if parts else None)
    return dataset_id, scan_id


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
        raise UserError(f"The model's library now prepares its inputs otherwise than for {scan}. Use a new --scan.")
    runtimes = {about["runtime"] for about in abouts} | {name for _, names in before for name in names.split(", ")}
    return {
        "preprocessing": json.dumps(preprocessing),
        "input_width": abouts[-1]["input_size"][0],
        "input_height": abouts[-1]["input_size"][1],
        "runtime": ", ".join(sorted(runtimes)),
        "versions": json.dumps(abouts[-1]["versions"]),
    }
