"""What explains a unit in the store: what it has, what it lacks, and adding that."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from actdb.index.connection import STORE, Connection, records, scalar
from actdb.index.places import key_list
from actdb.index.resolver import Unit
from actdb.index.rows import insert_row, insert_table

GRADIENT = "gradient"
# What a shard gives for a unit. `shares` has every source channel's, and `levels` is the map, if one is kept.
SHARES = pa.schema(
    [("input_key", pa.int32()), ("is_max", pa.bool_()), ("shares", pa.list_(pa.float32())), ("levels", pa.binary())]
)
ROWS = pa.schema(
    [
        ("layer_id", pa.int32()),
        ("channel", pa.int32()),
        ("is_max", pa.bool_()),
        ("input_key", pa.int32()),
        ("source_channel", pa.int32()),
        ("contribution", pa.float32()),
    ]
)


class Peak(NamedTuple):
    input_key: int
    is_max: bool
    position: int
    value: float


class Input(NamedTuple):
    name: str
    sha256: str
    text: str | None


def of_unit(unit: Unit) -> str:
    return f"layer_id = {unit.layer_id:d} AND channel = {unit.channel:d}"


def top_peaks(connection: Connection, unit: Unit, is_max: bool, k: int | None) -> list[Peak]:
    """Strongest first."""
    ranked = f"""SELECT input_key, $1, position, value
        FROM {STORE}.ranking($2, $3::BIGINT, $4, []::VARCHAR[], []::VARCHAR[], $5) ORDER BY rank"""
    rows = connection.execute(ranked, [is_max, str(unit), k, "max" if is_max else "min", unit.scan]).fetchall()
    return [Peak(*row) for row in rows]


def stronger_inputs(connection: Connection, unit: Unit, high: float, low: float) -> tuple[int, int, int]:
    """How many inputs go above `high`, how many below `low`, and how many there are. Rounding does not count."""
    beyond = f"""SELECT count(*) FILTER (max_value > $1 + $3), count(*) FILTER (min_value < $2 - $3), count(*)
        FROM {STORE}.every_peak WHERE {of_unit(unit)}"""
    [(above, below, inputs)] = connection.execute(beyond, [high, low, 2e-5 * max(abs(high), abs(low))]).fetchall()
    return above, below, inputs


def inputs_by_key(connection: Connection, keys: Collection[int]) -> dict[int, Input]:
    rows = connection.execute(
        f"""SELECT input_key, name, sha256, text FROM {STORE}.inputs LEFT JOIN {STORE}.passages USING (input_key)
        WHERE input_key IN (SELECT unnest(?::INTEGER[])) ORDER BY length(text), input_key""",
        [list(keys)],
    )
    return {key: Input(*row) for key, *row in rows.fetchall()}


def attributed_unit(connection: Connection, unit: Unit) -> dict[str, Any] | None:
    found = f"SELECT source_layer, through, bias FROM {STORE}.attributed_units WHERE {of_unit(unit)}"
    return next(iter(records(connection, found)), None)


def attributed_peaks(connection: Connection, unit: Unit) -> set[tuple[int, bool]]:
    return set(
        connection.execute(f"SELECT input_key, is_max FROM {STORE}.attributed_inputs WHERE {of_unit(unit)}").fetchall()
    )


def silenced_inputs(connection: Connection, unit: Unit) -> set[int]:
    return {
        key
        for (key,) in connection.execute(
            f"SELECT input_key FROM {STORE}.silenced_inputs WHERE {of_unit(unit)}"
        ).fetchall()
    }


def unit_totals(connection: Connection, unit: Unit) -> dict[str, Any]:
    """`accounted` is the share of its highest peaks that its attributions add up to."""
    own = of_unit(unit)
    [totals] = records(
        connection,
        f"""SELECT
            (SELECT count(DISTINCT input_key) FROM {STORE}.attributed_inputs WHERE {own}) AS attributed,
            (SELECT count(*) FROM {STORE}.layer_inputs WHERE layer_id = {unit.layer_id:d}) AS inputs,
            (SELECT max(facet) FROM {STORE}.facets WHERE {own} AND silhouette IS NOT NULL) AS facets,
            (SELECT list(name ORDER BY probability_change DESC)[:3] FROM {STORE}.effects WHERE {own}) AS promoted,
            (SELECT sum(contribution) FROM {STORE}.attributions WHERE {own} AND is_max) / (
                SELECT nullif(sum(max_value), 0) FROM {STORE}.stored_peaks
                WHERE {own} AND input_key IN (SELECT input_key FROM {STORE}.attributed_inputs WHERE {own} AND is_max)
            ) AS accounted""",
    )
    return totals | (attributed_unit(connection, unit) or {})


def forget(connection: Connection, unit: Unit, *tables: str) -> None:
    for table in tables:
        connection.execute(f"DELETE FROM {STORE}.{table} WHERE {of_unit(unit)}")


def add_rows(connection: Connection, table: str, unit: Unit, rows: pa.Table) -> None:
    for name in ("layer_id", "channel"):
        rows = rows.append_column(name, pa.repeat(getattr(unit, name), len(rows)))
    insert_table(connection, table, rows)


def publish_attributions(connection: Connection, unit: Unit, about: Mapping[str, Any], files: Sequence[Path]) -> int:
    """Return the number of inputs. Each file has the columns of SHARES."""
    ids = {"layer_id": unit.layer_id, "channel": unit.channel}
    peaks = pa.concat_tables(pq.read_table(file, columns=["input_key", "is_max", "levels"]) for file in files)
    if not attributed_unit(connection, unit):
        insert_row(connection, "attributed_units", {**ids, **about})

    def batches() -> Iterator[pa.RecordBatch]:
        for is_max in (True, False):
            for table in (pq.read_table(file, filters=[("is_max", "=", is_max)]) for file in files):
                shares = table["shares"].combine_chunks().flatten().to_numpy().reshape(-1, len(about["weights"]))
                place, source = np.nonzero(shares)
                columns = {name: np.full(len(place), value) for name, value in (ids | {"is_max": is_max}).items()}
                columns |= {"input_key": table["input_key"].to_numpy()[place], "source_channel": source}
                yield pa.RecordBatch.from_pydict(columns | {"contribution": shares[place, source]}, ROWS)

    add_rows(connection, "attributed_inputs", unit, peaks.select(["input_key", "is_max"]))
    insert_table(connection, "attributions", pa.RecordBatchReader.from_batches(ROWS, batches()))
    keys, firsts = np.unique(peaks["input_key"].to_numpy(), return_index=True)
    held = scalar(connection, f"SELECT coalesce(list(input_key), []) FROM {STORE}.maps WHERE {of_unit(unit)}")
    maps = peaks.select(["input_key", "levels"]).take(firsts[~np.isin(keys, held)]).drop_null()
    add_rows(connection, "maps", unit, maps)
    return len(keys)


def attribution_vectors(connection: Connection, unit: Unit, keys: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
    """Those of the inputs whose max has any, in the order given, and a row for each over the sources that occur."""
    found = connection.execute(
        f"""SELECT input_key, source_channel, contribution FROM {STORE}.attributions
        WHERE {of_unit(unit)} AND is_max AND input_key IN ({key_list(keys)})"""
    ).fetchnumpy()
    present = np.array(keys, int)[np.isin(keys, found["input_key"])]
    order, (sources, column) = np.argsort(present), np.unique(found["source_channel"], return_inverse=True)
    vectors = np.zeros((len(present), len(sources)))
    vectors[order[np.searchsorted(present[order], found["input_key"])], column] = found["contribution"]
    return present, vectors
