"""Storing a corpus's documents and what its columns say of them, inside the caller's transaction."""

from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from typing import Any

import pyarrow as pa

from actdb.errors import UserError
from actdb.index.connection import STORE, Connection, records, scalar
from actdb.index.labels import delete_sources, forget_region_cells
from actdb.index.publish.labels import spellings
from actdb.index.rows import insert_row, new_ids

DOCUMENTS = pa.schema([("name", pa.string()), ("sha256", pa.string()), ("text", pa.string())])
# A document is known by its text if that is given, and otherwise by its name. With no category it was checked and has
# none, and with no characters the category is of the whole document.
STATEMENTS = pa.schema(
    [(name, pa.string()) for name in ("source", "name", "sha256", "category")]
    + [(name, pa.int32()) for name in ("char_start", "char_end")]
)


def hold(connection: Connection, table: str, rows: Any) -> None:
    """Copy Arrow rows into a temporary table, since a stream can be read only once."""
    connection.register("arriving", rows)
    connection.execute(f"CREATE TEMP TABLE {table} AS FROM arriving")
    connection.unregister("arriving")


def with_new_keys(connection: Connection, table: str, script: str) -> None:
    """Run a script that gives the rows of a table keys from the variable first_key on."""
    first = new_ids(connection, scalar(connection, f"SELECT count(*) FROM {table}"))
    connection.execute("SET VARIABLE first_key = ?", [first])
    connection.execute(script)


def save_documents(connection: Connection, dataset_id: int, documents: Any, skipped: Mapping[str, str]) -> None:
    """A known text takes its name from these, and one whose name these give to another is no longer current."""
    connection.execute("SET VARIABLE dataset = ?", [dataset_id])
    hold(connection, "corpus", documents)
    connection.execute(RENAME_DOCUMENTS)
    connection.execute(
        f"""DELETE FROM {STORE}.skipped_documents WHERE dataset_id = $1
        AND (name IN (SELECT name FROM corpus) OR name IN (SELECT unnest($2::VARCHAR[])))""",
        [dataset_id, list(skipped)],
    )
    connection.execute(
        f"INSERT INTO {STORE}.skipped_documents SELECT ?, unnest(?::VARCHAR[]), unnest(?::VARCHAR[])",
        [dataset_id, list(skipped), list(skipped.values())],
    )
    with_new_keys(connection, "corpus ANTI JOIN known USING (sha256)", ADD_DOCUMENTS)


RENAME_DOCUMENTS = f"""
CREATE TEMP TABLE known AS
SELECT d.document_key, d.sha256, coalesce(c.name, d.name) AS name,
    c.name IS NOT NULL OR (d.is_current AND d.name NOT IN (SELECT name FROM corpus)) AS is_current
FROM {STORE}.documents d LEFT JOIN corpus c USING (sha256) WHERE d.dataset_id = getvariable('dataset');
UPDATE {STORE}.documents d SET name = k.name, is_current = k.is_current
FROM known k WHERE k.document_key = d.document_key AND (k.name, k.is_current) <> (d.name, d.is_current);
UPDATE {STORE}.inputs i SET name = k.name, is_current = k.is_current
FROM known k JOIN {STORE}.passages p USING (document_key)
WHERE p.input_key = i.input_key AND (k.name, k.is_current) <> (i.name, i.is_current);
"""
ADD_DOCUMENTS = f"""
INSERT INTO {STORE}.documents
SELECT getvariable('first_key') - 1 + row_number() OVER (), getvariable('dataset'), name, sha256, true, text
FROM corpus WHERE rowid IN (SELECT c.rowid FROM corpus c ANTI JOIN known USING (sha256));
DROP TABLE corpus;
DROP TABLE known;
"""


def label_digests(connection: Connection, dataset_id: int) -> dict[str, str]:
    held = f"SELECT name, sha256 FROM {STORE}.label_sources WHERE dataset_id = ?"
    return dict(connection.execute(held, [dataset_id]).fetchall())


def save_labels(
    connection: Connection,
    dataset_id: int,
    statements: Any,
    sources: Mapping[str, str],
    categories: Iterable[str],
    location: str,
) -> list[dict[str, Any]]:
    """Replace what each source said of the documents that it now speaks of. Call `label_passages` afterwards.

    `sources` gives each a hash of its statements. Returns a row of counts for each.
    """
    connection.execute("SET VARIABLE dataset = ?", [dataset_id])
    spelt = spellings(connection, dataset_id, categories)
    hold(
        connection,
        "spelt",
        pa.table({"given": pa.array(spelt, pa.string()), "spelling": pa.array(spelt.values(), pa.string())}),
    )
    hold(connection, "statements", statements)
    for name, sha256 in sources.items():
        row = {"dataset_id": dataset_id, "name": name, "format": "column", "location": location, "sha256": sha256}
        known = f"""DELETE FROM {STORE}.label_sources WHERE dataset_id = ? AND lower(name) = lower(?)
            RETURNING label_source_id"""
        row["label_source_id"] = scalar(connection, known, [dataset_id, name]) or new_ids(connection)
        insert_row(connection, "label_sources", row | {"loaded_at": datetime.now(UTC).replace(tzinfo=None)})
    connection.execute(MATCH_STATEMENTS)
    for row in records(connection, "FROM matched WHERE char_end > size LIMIT 1"):
        raise UserError(
            f"A span of {row['name']} ends at {row['char_end']:,}, but its text has {row['size']:,} characters."
        )
    counts = records(connection, COUNT_STATEMENTS)
    with_new_keys(connection, "matched WHERE char_end IS NOT NULL", ADD_STATEMENTS)
    forget_region_cells(connection, dataset_id)
    return counts


MATCH_STATEMENTS = f"""
CREATE TEMP TABLE matched AS
WITH held AS (
    SELECT document_key, name, sha256, is_current, length(text) AS size
    FROM {STORE}.documents WHERE dataset_id = getvariable('dataset')
)
SELECT
    s.label_source_id, t.source, t.name, spelt.spelling AS category, t.char_start, t.char_end,
    coalesce(by_text.document_key, by_name.document_key) AS document_key, coalesce(by_text.size, by_name.size) AS size
FROM statements t
JOIN {STORE}.label_sources s ON s.name = t.source AND s.dataset_id = getvariable('dataset')
LEFT JOIN spelt ON spelt.given = t.category
LEFT JOIN held by_text ON by_text.sha256 = t.sha256
LEFT JOIN (FROM held WHERE is_current) by_name ON by_name.name = if(t.sha256 IS NULL, t.name, NULL)
"""
COUNT_STATEMENTS = """
SELECT
    source, count(DISTINCT document_key) AS documents,
    count(DISTINCT (document_key, category, char_start, char_end))
        FILTER (document_key + char_end IS NOT NULL) AS spans,
    count(DISTINCT name) FILTER (document_key IS NULL) AS unknown, min(name) FILTER (document_key IS NULL) AS example,
    list_sort(list(DISTINCT category) FILTER (category IS NOT NULL AND document_key IS NOT NULL)) AS categories
FROM matched GROUP BY source ORDER BY source
"""
ADD_STATEMENTS = f"""
DELETE FROM matched WHERE document_key IS NULL;
DELETE FROM {STORE}.document_labels o USING (SELECT DISTINCT label_source_id, document_key FROM matched) m
WHERE m.label_source_id = o.label_source_id AND m.document_key = o.document_key;
DELETE FROM {STORE}.spans o USING (SELECT DISTINCT label_source_id, document_key FROM matched) m
WHERE m.label_source_id = o.label_source_id AND m.document_key = o.document_key;
INSERT INTO {STORE}.document_labels
SELECT label_source_id, document_key, list_sort(list_distinct(coalesce(list(category) FILTER (char_end IS NULL), [])))
FROM matched GROUP BY ALL ORDER BY ALL;
INSERT INTO {STORE}.spans
SELECT getvariable('first_key') - 1 + row_number() OVER (), *
FROM (
    SELECT DISTINCT label_source_id, document_key, category, char_start, char_end
    FROM matched WHERE char_end IS NOT NULL
    ORDER BY label_source_id, document_key, char_start, char_end, category
);
DROP TABLE matched;
DROP TABLE statements;
DROP TABLE spelt;
"""


def label_passages(connection: Connection, dataset_id: int) -> None:
    """Give each passage what was said of its document and of the spans in it, in the tables that all inputs share."""
    sources = f"SELECT label_source_id FROM {STORE}.label_sources WHERE dataset_id = {dataset_id:d}"
    unused = connection.execute(f"{sources} EXCEPT SELECT label_source_id FROM {STORE}.document_labels").fetchall()
    delete_sources(connection, [source_id for (source_id,) in unused])
    own = f"label_source_id IN ({sources})"
    connection.execute(
        f"""DELETE FROM {STORE}.checks WHERE {own};
        DELETE FROM {STORE}.labels WHERE {own};
        DELETE FROM {STORE}.categories WHERE {own};
        INSERT INTO {STORE}.checks (label_source_id, input_key)
        SELECT label_source_id, input_key FROM {STORE}.document_labels JOIN {STORE}.passages USING (document_key)
        WHERE {own} ORDER BY ALL;
        INSERT INTO {STORE}.labels
        SELECT label_source_id, input_key, category, bool_and(is_located) FROM (
            SELECT label_source_id, input_key, unnest(categories) AS category, false AS is_located
            FROM {STORE}.document_labels JOIN {STORE}.passages USING (document_key) WHERE {own}
            UNION ALL SELECT label_source_id, input_key, category, true FROM {STORE}.passage_spans WHERE {own}
        ) GROUP BY ALL ORDER BY ALL;
        INSERT INTO {STORE}.categories (label_source_id, category)
        SELECT DISTINCT label_source_id, category FROM {STORE}.labels WHERE {own} ORDER BY ALL"""
    )
