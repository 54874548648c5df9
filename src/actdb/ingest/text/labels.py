"""Labels for a corpus, which may come with it or later."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from actdb.errors import UserError
from actdb.index.connection import Connection
from actdb.index.publish.documents import label_passages, save_labels
from actdb.index.summaries import rebuild_summaries
from actdb.index.writing import writing
from actdb.ingest.labels.table_layout import LABEL_COLUMNS, named_column
from actdb.ingest.text.corpus import entries
from actdb.ingest.text.documents import ID_COLUMNS, Columns, Documents, read_documents, scratch_folder
from actdb.messages import counted


def label_corpus(index: Path, dataset: dict[str, Any], path: Path, columns: Columns) -> list[str]:
    """Use it inside `exclusive`. Returns what to tell the user."""
    if not (columns.labels or columns.spans):
        header = list(
            next((entry.values for entry in entries(path, [columns.id or "", *ID_COLUMNS, columns.text])), ())
        )
        found = named_column(header, (*LABEL_COLUMNS, "folder"))
        if found is None:
            raise UserError(f"Say which column to read, with --label-column or --span-column: {', '.join(header)}.")
        columns = replace(columns, labels=[header[found]])
    with scratch_folder(index) as scratch:
        documents = read_documents(path, columns, scratch, labels_only=True)
        if not documents.sources:
            raise UserError(f"{path.name} has no label under {', '.join([*columns.labels, *columns.spans])}.")
        with writing(index) as connection:
            notes = publish_text_labels(connection, dataset["dataset_id"], documents, str(path.resolve()))
            label_passages(connection, dataset["dataset_id"])
            rebuild_summaries(connection, dataset["dataset_id"])
    return notes


def publish_text_labels(connection: Connection, dataset_id: int, documents: Documents, location: str) -> list[str]:
    if not documents.sources:
        return []
    statements, notes = documents.statements.stream(), []
    for row in save_labels(connection, dataset_id, statements, documents.digests(), documents.categories, location):
        if not row["documents"]:
            raise UserError(
                f"None of the documents with a {row['source']} is in this dataset. The first is {row['example']!r}. "
                "They are matched by their text if the file has that, and otherwise by the names in --id-column."
            )
        spans, names = f" and {counted(row['spans'], 'span')}" if row["spans"] else "", row["categories"] or []
        sizes = f"{counted(row['documents'], 'document')}, {counted(len(names), 'category', 'categories')}{spans}"
        notes.append(f"Labels from {row['source']}: {sizes}, such as {', '.join(map(repr, names[:5])) or 'none'}.")
        if row["unknown"]:
            notes.append(f"Listed there but not in the dataset: {row['unknown']:,}, such as {row['example']}.")
    return notes
