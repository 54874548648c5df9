"""Labelling a dataset that is already in the index, of pictures or of text. No model is needed."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from actdb.errors import UserError
from actdb.index.connection import index_path
from actdb.index.lock import exclusive
from actdb.index.publish.labels import choose_dataset, current_pictures
from actdb.index.reading import reading
from actdb.index.summaries import rebuild_summaries
from actdb.index.writing import writing
from actdb.ingest.labels import LabelOptions, labels_are_current, publish_labels, read_labels
from actdb.messages import say


def ingest_labels(
    path: str | os.PathLike[str],
    *,
    dataset: str | None = None,
    source: str | None = None,
    options: LabelOptions | None = None,
    id_column: str | None = None,
    text_column: str = "text",
    label_columns: Sequence[str] | str = (),
    span_columns: Sequence[str] | str = (),
    db: str | os.PathLike[str] | None = None,
) -> None:
    """Label a dataset that is in the index, replacing whatever the same source said before.

    `path` is what `actdb ingest labels` takes. `source` names the labels; by default they are named after the file.
    The four arguments about columns are for a dataset of text, whose sources are named after their columns.
    """
    index, path, options = index_path(db), Path(path), options or LabelOptions()
    if source is not None and not source.strip():
        raise UserError("--source needs a name.")
    named, spans = ([given] if isinstance(given, str) else list(given) for given in (label_columns, span_columns))
    with exclusive(index):
        with reading(index) as connection:
            chosen = choose_dataset(connection, dataset)
        if chosen["kind"] == "text":
            from actdb.ingest.text.documents import Columns
            from actdb.ingest.text.labels import label_corpus

            if source or options.label_separator or options.class_depth:
                raise UserError("Labels for text take no --source, --label-separator or --class-depth.")
            columns = Columns(
                text_column, id_column or options.file_column, named or [*filter(None, [options.label_column])], spans
            )
            return say("\n".join(label_corpus(index, chosen, path.expanduser(), columns)))
        if spans or named[1:]:
            raise UserError(f"The dataset {chosen['name']} is of images, which take one --label-column and no spans.")
        options = replace(
            options, file_column=options.file_column or id_column, label_column=next(iter(named), options.label_column)
        )
        with reading(index) as connection:
            dataset_id = chosen["dataset_id"]
            if labels_are_current(connection, dataset_id, path, options, source):
                say(f"Nothing to do: {chosen['name']} already has these labels.")
                return
            file_names = [picture.file_name for picture in current_pictures(connection, dataset_id)]
        labels = read_labels(path, file_names, Path(chosen["root"]), index, options)
        with writing(index) as connection:
            report = publish_labels(connection, dataset_id, labels, source)
            rebuild_summaries(connection, dataset_id)
    say(report)
