"""Adding the parts of a scan of text to the index, inside the caller's transaction."""

from collections.abc import Collection, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from actdb.index.connection import STORE, Connection, scalar
from actdb.index.publish.documents import hold, with_new_keys
from actdb.index.publish.layers import PartFiles, add_layer
from actdb.index.publish.scans import INPUTS, about_scan, read_inputs
from actdb.index.references import remove_from_scan

# A passage names its document by the SHA-256 of its text.
PASSAGES = pa.schema(
    [("document", pa.string()), ("char_start", pa.int32()), ("char_end", pa.int32()), ("text", pa.string())]
    + [(name, pa.list_(pa.int32())) for name in ("token_ids", "token_starts", "token_ends")]
)


def add_passages(connection: Connection, dataset_id: int, scan_id: int, parts: Sequence[PartFiles]) -> None:
    """Their documents must be in the index already."""
    connection.execute("SET VARIABLE dataset = ?", [dataset_id])
    connection.execute("SET VARIABLE scan = ?", [scan_id])
    batches = (batch for part in parts for batch in read_inputs(part).cast(PASSAGES).to_batches())
    hold(connection, "arrived", pa.RecordBatchReader.from_batches(PASSAGES, batches))
    connection.execute(FIND_PASSAGES)
    with_new_keys(connection, "found WHERE input_key IS NULL", ADD_PASSAGES)
    found = connection.execute("SELECT input_key, tokens FROM keyed ORDER BY place").fetchnumpy()
    connection.execute("DROP TABLE arrived; DROP TABLE found; DROP TABLE keyed")

    sizes = [pq.read_metadata(part[INPUTS]).num_rows for part in parts]
    keys = np.split(np.asarray(found["input_key"]), np.cumsum(sizes)[:-1])
    for layer in about_scan(parts[0])["layers"]:
        add_layer(connection, scan_id, layer, parts, keys, np.asarray(found["tokens"]))


FIND_PASSAGES = f"""
CREATE TEMP TABLE found AS
SELECT a.rowid AS place, d.document_key, d.name, d.is_current, a.char_start, len(a.token_ends) AS tokens, p.input_key
FROM arrived a JOIN {STORE}.documents d ON d.sha256 = a.document AND d.dataset_id = getvariable('dataset')
LEFT JOIN {STORE}.passages p USING (document_key, char_start, char_end)
"""
# New passages get their keys in the corpus's order, so the keys do not depend on how the work was cut up.
ADD_PASSAGES = f"""
CREATE TEMP TABLE keyed AS
SELECT * EXCLUDE (input_key), input_key IS NULL AS is_new, coalesce(
    input_key, getvariable('first_key') - 1 + row_number() OVER (PARTITION BY is_new ORDER BY document_key, char_start)
)::INTEGER AS input_key
FROM found;
INSERT INTO {STORE}.inputs
SELECT k.input_key, getvariable('dataset'), k.name, sha256(a.text), k.is_current
FROM keyed k JOIN arrived a ON a.rowid = k.place WHERE k.is_new ORDER BY k.input_key;
INSERT INTO {STORE}.passages
SELECT k.input_key, k.document_key, a.char_start, a.char_end, a.text
FROM keyed k JOIN arrived a ON a.rowid = k.place WHERE k.is_new ORDER BY k.input_key;
INSERT INTO {STORE}.scan_passages
SELECT getvariable('scan'), k.input_key, a.token_starts, a.token_ends
FROM keyed k JOIN arrived a ON a.rowid = k.place
WHERE k.input_key NOT IN (SELECT input_key FROM {STORE}.scan_passages WHERE scan_id = getvariable('scan'))
ORDER BY k.input_key;
"""


def remove_documents(connection: Connection, scan_id: int, sha256s: Collection[str]) -> None:
    """Take documents out of one scan. Other scans keep them."""
    leaving = f"""SELECT coalesce(list(input_key), []) FROM {STORE}.passages JOIN {STORE}.documents USING (document_key)
        WHERE sha256 IN (SELECT unnest(?::VARCHAR[]))"""
    remove_from_scan(connection, scan_id, scalar(connection, leaving, [list(sha256s)]))
