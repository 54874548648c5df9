"""Summaries: tables that hold nothing but what the others imply, worked out ahead because SQL would be too slow."""

from pathlib import Path

from actdb.index.connection import STORE, Connection, records, scalar

SCRIPTED = ("input_labels", "unlabelled_inputs", "category_pools", "pool_checklists", "region_cells")


def rebuild_summaries(connection: Connection, dataset_id: int, whole: bool = False) -> None:
    """To be called whenever a dataset's inputs, scans or labels change.

    Unless `whole` is set, the slowest are left for `exclusive` to make once readers are let in again.
    """
    from actdb.index.summaries.units import refresh_units  # NumPy and Arrow would slow every other write.

    run_scripts(connection, dataset_id, STORE)
    for layer in records(connection, f"FROM {STORE}.layer_details WHERE dataset_id = ?", [dataset_id]):
        refresh_units(connection, layer, may_put_off=not whole)


def rebuild_all_summaries(connection: Connection) -> None:
    """From nothing, trusting no row that is there."""
    for table in (*SCRIPTED, "unit_profiles", "unit_rankings"):
        connection.execute(f"DELETE FROM {STORE}.{table}")
    for dataset_id in dataset_ids(connection):
        rebuild_summaries(connection, dataset_id, whole=True)


def wrong_summaries(connection: Connection) -> list[str]:
    """The summaries that differ from fresh ones. The index is only read."""
    from actdb.index.summaries.units import has_right_summaries

    for table in SCRIPTED:
        connection.execute(f"CREATE OR REPLACE TEMP TABLE {table} AS FROM {STORE}.{table} LIMIT 0")
    for dataset_id in dataset_ids(connection):
        run_scripts(connection, dataset_id, "temp")
    wrong = [
        table for table in SCRIPTED if contents(connection, f"temp.{table}") != contents(connection, f"{STORE}.{table}")
    ]
    for table in SCRIPTED:
        connection.execute(f"DROP TABLE temp.{table}")
    if wrong:  # The profiles are made from these.
        return [f"the table {table}" for table in wrong]
    return [
        f"the unit profiles of {layer['layer']} in {layer['scan']}"
        for layer in records(connection, f"FROM {STORE}.layer_details ORDER BY layer_id")
        if not has_right_summaries(connection, layer)
    ]


def dataset_ids(connection: Connection) -> list[int]:
    return [row["dataset_id"] for row in records(connection, f"FROM {STORE}.datasets ORDER BY dataset_id")]


def run_scripts(connection: Connection, dataset_id: int, schema: str) -> None:
    """`schema` is where the summaries go."""
    connection.execute("SET VARIABLE dataset_id = ?", [dataset_id])
    for script in sorted(Path(__file__).parent.glob("*.sql")):
        sql = script.read_text(encoding="utf-8")
        for table in SCRIPTED:
            sql = sql.replace(f"{STORE}.{table}", f"{schema}.{table}")
        connection.execute(sql)


def contents(connection: Connection, table: str) -> int | None:
    """A hash of a table's rows, whatever their order and that of the items in their lists."""
    columns = (
        f"list_sort({name})" if type_name.endswith("[]") else name
        for name, type_name, *_ in connection.execute(f"DESCRIBE {table}").fetchall()
    )
    digest: int | None = scalar(connection, f"SELECT sum(hash({', '.join(columns)})) FROM {table}")
    return digest
