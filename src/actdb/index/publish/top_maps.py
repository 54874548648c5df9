"""Adding to the maps of a layer's strongest images, and dropping those that others have overtaken."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from actdb.index.connection import STORE, Connection

KEPT = 20  # For each unit and pole.
TOP_MAPS = pa.schema(
    [
        ("channel", pa.int32()),
        ("place", pa.int32()),
        ("max_value", pa.float32()),
        ("min_value", pa.float32()),
        ("levels", pa.binary()),
    ]
)


def maps_table_name(layer: str) -> str:
    return f"maps {layer}"


def add_top_maps(connection: Connection, layer_id: int, files: Sequence[Path], keys: Sequence[np.ndarray]) -> None:
    """Each file has a part's candidates, and `keys` gives the input_key at each of its places, or 0 for none."""

    def offer(fields: list[pa.Field]) -> None:
        schema = pa.schema(fields).set(1, pa.field("input_key", pa.int32()))

        def batches() -> Iterator[pa.RecordBatch]:
            for file, its_keys in zip(files, keys, strict=True):
                table = pq.read_table(file, columns=[field.name for field in fields])
                key = its_keys[table["place"].to_numpy()]
                yield from table.set_column(1, schema.field(1), [key]).filter(key != 0).to_batches()

        connection.register("offered", pa.RecordBatchReader.from_batches(schema, batches()))

    offer(list(TOP_MAPS)[:-1])  # Few of the maps themselves are ever needed in memory.
    connection.execute(LEADERS, {"layer": layer_id})
    offer(list(TOP_MAPS))
    connection.execute(
        f"""DELETE FROM {STORE}.top_maps
        WHERE layer_id = {layer_id:d} AND (channel, input_key) NOT IN (SELECT (channel, input_key) FROM leaders);
        INSERT INTO {STORE}.top_maps SELECT {layer_id:d}, *
        FROM offered SEMI JOIN (FROM leaders WHERE is_new) USING (channel, input_key) ORDER BY channel, input_key;
        DROP TABLE leaders"""
    )
    connection.unregister("offered")


# Ties go as they do in a ranking. A value of exactly 0 is a floor, and no peak.
LEADERS = f"""
CREATE TEMP TABLE leaders AS
SELECT channel, input_key, is_new
FROM (
    SELECT channel, input_key, max(max_value) AS high, min(min_value) AS low, bool_and(is_new) AS is_new
    FROM (
        SELECT channel, input_key, max_value, min_value, false AS is_new FROM {STORE}.top_maps WHERE layer_id = $layer
        UNION ALL SELECT *, true FROM offered
    ) GROUP BY channel, input_key
) JOIN {STORE}.inputs USING (input_key)
QUALIFY (high <> 0 AND row_number() OVER (PARTITION BY channel ORDER BY high DESC, name, input_key) <= {KEPT})
    OR (low <> 0 AND row_number() OVER (PARTITION BY channel ORDER BY low, name, input_key) <= {KEPT})
"""
