"""Adding bigram runs and phrase lists to an index, and finding what of them it already has."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from actdb.index.bigrams import OF_WHOLE_MODEL, delete_phrase_list, delete_run, with_model
from actdb.index.connection import STORE, Connection, records, scalar
from actdb.index.reading import reading
from actdb.index.rows import insert_row, new_ids

# A table's name to the Parquet files that hold its rows, in order.
Files = Mapping[str, list[Path]]
Row = dict[str, Any]


@dataclass(frozen=True)
class Holdings:
    models: list[Row]
    circuits: list[Row]
    runs: list[Row]
    phrase_lists: list[Row]


def holdings(path: Path) -> Holdings:
    """Circuits, runs and phrase lists each come with their model's name, as `model`."""
    if not path.exists():
        return Holdings([], [], [], [])
    with reading(path) as connection:
        return Holdings(
            records(connection, f"FROM {STORE}.language_models"),
            *(records(connection, with_model(table)) for table in ("circuits", "runs", "phrase_lists")),
        )


def publish_run(connection: Connection, name: str, settings: Row, files: Files) -> tuple[int, int]:
    """Returns the numbers of candidates and of expected pairs. An earlier, less complete run of that name gives way."""
    model_id = publish_model(connection, settings["model"], files)
    for table in ("token_embeddings", "neuron_weights"):
        insert_files(connection, table, files.get(table, []), model_id=model_id)

    circuit = {"model_id": model_id, **{key: settings[key] for key in ("head", "self_head", "position")}}
    same = " AND ".join(f"{column} = ${column}" for column in circuit)
    circuit_id = scalar(connection, f"SELECT circuit_id FROM {STORE}.circuits WHERE {same}", circuit)
    if circuit_id is None:
        circuit_id = new_ids(connection)
        insert_row(connection, "circuits", {"circuit_id": circuit_id, **circuit})
        for table in ("token_factors", "neuron_factors"):
            insert_files(connection, table, files[table], circuit_id=circuit_id)

    delete_run(connection, name)
    run_id = new_ids(connection)
    for neuron in settings["neurons"]:
        count = insert_files(connection, "candidates", files[f"candidates {neuron}"], run_id=run_id, neuron=neuron)
    counts = {table: insert_files(connection, table, files.get(table, []), run_id=run_id) for table in OF_WHOLE_MODEL}
    ids = {"run_id": run_id, "model_id": model_id, "circuit_id": circuit_id}
    facts = {"name": name, "settings": json.dumps(settings), "candidates": count, "created_at": now()}
    facts["expected_pairs"] = counts["expected_pairs"] if "expected_pairs" in files else None
    insert_files(connection, "runs", files["runs"], **ids, **facts)
    return count, counts["expected_pairs"]


def publish_phrase_list(connection: Connection, model: str, phrase_list: Row, files: Files) -> None:
    """A list of that name gives way."""
    model_id = publish_model(connection, model, files)
    delete_phrase_list(connection, phrase_list["name"])
    list_id = new_ids(connection)
    insert_row(
        connection, "phrase_lists", {"list_id": list_id, "model_id": model_id, "created_at": now(), **phrase_list}
    )
    for table in ("phrases", "phrase_activations"):
        insert_files(connection, table, files[table], list_id=list_id)


def publish_model(connection: Connection, name: str, files: Files) -> int:
    model_id: int | None = scalar(connection, f"SELECT model_id FROM {STORE}.language_models WHERE name = ?", [name])
    if model_id is None:
        model_id = new_ids(connection)
        for table in ("language_models", "tokens", "head_kernels"):
            insert_files(connection, table, files[table], model_id=model_id)
    return model_id


def insert_files(connection: Connection, table: str, files: list[Path], **constants: Any) -> int:
    """Stream the files' rows into a table, each with the same further columns. Returns how many."""
    if not files:
        return 0
    batches = (batch for path in files for batch in pq.ParquetFile(path).iter_batches(8192))
    connection.register("arriving", pa.RecordBatchReader.from_batches(pq.read_schema(files[0]), batches))
    columns = ", ".join(f"${column} AS {column}" for column in constants)
    count: int = scalar(connection, f"INSERT INTO {STORE}.{table} BY NAME SELECT *, {columns} FROM arriving", constants)
    connection.unregister("arriving")
    return count


def now() -> datetime:
    return datetime.now(UTC).replace(tzinfo=None, microsecond=0)
