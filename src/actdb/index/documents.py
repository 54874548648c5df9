"""What the index holds of a corpus, for planning an ingest and for drawing."""

from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

from actdb.index.connection import STORE, Connection, records
from actdb.index.places import key_list
from actdb.index.questions import Rows


class StoredDocument(NamedTuple):
    name: str
    is_current: bool
    is_in_scan: bool


def stored_documents(connection: Connection, dataset_id: int, scan_id: int | None) -> dict[str, StoredDocument]:
    """By the SHA-256 of their texts."""
    rows = connection.execute(
        f"""SELECT sha256, name, is_current, document_key IN (
            SELECT document_key FROM {STORE}.scan_passages JOIN {STORE}.passages USING (input_key) WHERE scan_id = ?
        ) FROM {STORE}.documents WHERE dataset_id = ?""",
        [scan_id, dataset_id],
    )
    return {sha256: StoredDocument(*rest) for sha256, *rest in rows.fetchall()}


def stored_passages(connection: Connection, scan_id: int) -> Iterator[tuple[str, int, int, str]]:
    """The SHA-256 of each passage's document, where the passage starts and ends in that, and its text."""
    rows = connection.execute(
        f"""SELECT d.sha256, p.char_start, p.char_end, p.text
        FROM {STORE}.passages p SEMI JOIN (FROM {STORE}.scan_passages WHERE scan_id = ?) USING (input_key)
        JOIN {STORE}.documents d USING (document_key)""",
        [scan_id],
    )
    for batch in Rows(rows).batches():
        yield from batch


def skipped_documents(connection: Connection, dataset_id: int) -> dict[str, str]:
    skipped = f"SELECT name, reason FROM {STORE}.skipped_documents WHERE dataset_id = ?"
    return dict(connection.execute(skipped, [dataset_id]).fetchall())


def text_counts(connection: Connection, scan: str) -> dict[str, int]:
    """How many documents, passages and tokens a scan holds."""
    return records(
        connection,
        f"""SELECT count(DISTINCT document_key) AS documents, count(*) AS passages,
            sum(len(token_ends))::BIGINT AS tokens
        FROM {STORE}.scan_passages JOIN {STORE}.passages USING (input_key) JOIN {STORE}.scans s USING (scan_id)
        WHERE s.name = ?""",
        [scan],
    )[0]


def document_count(connection: Connection) -> int:
    """Of the whole file, since that is what gets shared."""
    return int(records(connection, f"SELECT count(*) AS documents FROM {STORE}.documents")[0]["documents"])


def passages_by_key(connection: Connection, keys: Collection[int]) -> list[dict[str, Any]]:
    """A row for each scan that holds each passage. `categories` are its document's own."""
    return records(
        connection,
        f"""WITH wanted AS MATERIALIZED (FROM {STORE}.passages WHERE input_key IN ({key_list(keys)}))
        SELECT
            s.name AS scan, input_key AS passage_key, i.name AS document, i.sha256, p.char_start, p.text,
            v.token_starts, v.token_ends, t.categories
        FROM wanted p JOIN {STORE}.inputs i USING (input_key)
        JOIN {STORE}.scan_passages v USING (input_key) JOIN {STORE}.scans s USING (scan_id)
        LEFT JOIN (
            SELECT document_key, list_sort(list_distinct(flatten(list(categories)))) AS categories
            FROM {STORE}.document_labels SEMI JOIN wanted USING (document_key) GROUP BY document_key
        ) t USING (document_key)
        WHERE input_key IN ({key_list(keys)}) ORDER BY s.scan_id""",
    )
