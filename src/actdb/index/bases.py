"""Layers of SAE features or directions in the store, and what is kept of where any layer's units point."""

from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from actdb.index.connection import STORE, Connection, records
from actdb.index.rows import insert_row, insert_table


@dataclass
class LayerFacts:
    """What is learnt of layers once, apart from any input. Each dictionary is by layer, or by pair of layers."""

    bases: list[dict[str, Any]] = field(default_factory=list)
    unit_names: dict[str, list[str]] = field(default_factory=dict)
    variance_explained: dict[str, float] = field(default_factory=dict)
    logits: dict[str, pa.Table] = field(default_factory=dict)
    outputs: list[str] = field(default_factory=list)
    nearest: dict[tuple[str, str], pa.Table] = field(default_factory=dict)


def model_layers(connection: Connection, model_fingerprint: str) -> dict[str, dict[str, Any] | None]:
    """Each layer that the index knows of a model, with its row of the table bases if it has one."""
    scanned = records(connection, f"FROM {STORE}.layer_details WHERE model_fingerprint = ?", [model_fingerprint])
    bases = records(connection, f"FROM {STORE}.bases WHERE model_fingerprint = ?", [model_fingerprint])
    return dict.fromkeys(row["layer"] for row in scanned) | {row["layer"]: row for row in bases}


def scan_layers(connection: Connection, scan_id: int) -> dict[str, dict[str, Any]]:
    held = f"SELECT * EXCLUDE (layer_id, scan_id) FROM {STORE}.layers WHERE scan_id = ? ORDER BY layer_id"
    return {row["name"]: row for row in records(connection, held, [scan_id])}


def own_layers(connection: Connection, scan: dict[str, Any]) -> list[str]:
    """The model's layers that a scan stores or, for an SAE or directions, reads."""
    known = model_layers(connection, scan["model_fingerprint"])
    rows = ((name, known[name]) for name in scan_layers(connection, scan["scan_id"]))
    return list(dict.fromkeys(row["source_layer"] if row else name for name, row in rows))


def compared_layers(connection: Connection, scan_id: int) -> set[tuple[str, str]]:
    compared = f"""SELECT l.name, n.other_layer FROM {STORE}.nearest_directions n JOIN {STORE}.layers l USING (layer_id)
        WHERE l.scan_id = ? AND n.channel = 0"""
    return set(connection.execute(compared, [scan_id]).fetchall())


def publish_facts(connection: Connection, scan_id: int, facts: LayerFacts) -> None:
    """The layers must be in the scan already."""
    layers = {
        row["layer"]: row for row in records(connection, f"FROM {STORE}.layer_details WHERE scan_id = ?", [scan_id])
    }

    def insert(table: str, layer: str, rows: pa.Table) -> None:
        insert_table(connection, table, rows.append_column("layer_id", pa.repeat(layers[layer]["layer_id"], len(rows))))

    for basis in facts.bases:
        name = basis["layer"]
        model = {"model_fingerprint": layers[name]["model_fingerprint"], "layer": name}
        this = "model_fingerprint = $model_fingerprint AND layer = $layer"
        was_known = connection.execute(f"DELETE FROM {STORE}.bases WHERE {this} RETURNING layer", model).fetchall()
        insert_row(connection, "bases", basis | model)
        if not was_known:  # A name is a first note, which is then the user's to change.
            connection.execute(
                f"""INSERT INTO {STORE}.notes SELECT $model_fingerprint, $layer, channel - 1, note
                FROM unnest($names::VARCHAR[]) WITH ORDINALITY given(note, channel)
                WHERE note <> '' AND channel - 1 NOT IN (SELECT channel FROM {STORE}.notes WHERE {this})""",
                model | {"names": facts.unit_names.get(name, [])},
            )
    for name, share in facts.variance_explained.items():
        update = f"UPDATE {STORE}.layers SET variance_explained = ? WHERE layer_id = ?"
        connection.execute(update, [share, layers[name]["layer_id"]])
    for name, rows in facts.logits.items():
        insert("unit_logits", name, rows)
    for (name, other), rows in facts.nearest.items():
        insert("nearest_directions", name, rows.append_column("other_layer", pa.repeat(other, len(rows))))
    if facts.outputs:
        connection.execute(f"DELETE FROM {STORE}.outputs WHERE scan_id = ?", [scan_id])
        count = len(facts.outputs)
        outputs = {"scan_id": pa.repeat(scan_id, count), "output_id": pa.array(range(count)), "name": facts.outputs}
        insert_table(connection, "outputs", pa.table(outputs))


def drop_unused_bases(connection: Connection) -> None:
    """One with notes stays, so that no other basis takes its name and with it the notes."""
    connection.execute(
        f"""DELETE FROM {STORE}.nearest_directions WHERE (layer_id, other_layer) IN (
            SELECT (l.layer_id, b.layer) FROM {STORE}.layer_details l JOIN {STORE}.bases b USING (model_fingerprint)
            WHERE (l.scan_id, b.layer) NOT IN (SELECT (scan_id, name) FROM {STORE}.layers)
        );
        DELETE FROM {STORE}.bases WHERE (model_fingerprint, layer) NOT IN (
            SELECT (model_fingerprint, layer) FROM {STORE}.layer_details
            UNION SELECT (model_fingerprint, layer) FROM {STORE}.notes
        )"""
    )
