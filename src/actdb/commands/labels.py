"""Adding labels to pictures or documents that are already in the index."""

from pathlib import Path
from typing import Annotated

import typer

from actdb.commands.app import (
    ClassDepth,
    Db,
    FileColumn,
    IdColumn,
    LabelColumns,
    LabelSeparator,
    SpanColumns,
    TextColumn,
    ingest_app,
)


@ingest_app.command()
def labels(
    path: Annotated[Path, typer.Argument(metavar="PATH", help="The label file or folder.")],
    dataset: Annotated[
        str | None, typer.Option(metavar="NAME", help="The dataset to label. Default: the only one.")
    ] = None,
    source: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", help="Call the labels this, replacing a source so called. Default: the file's name."
        ),
    ] = None,
    file_column: FileColumn = None,
    label_column: LabelColumns = None,
    span_column: SpanColumns = None,
    id_column: IdColumn = None,
    text_column: TextColumn = "text",
    label_separator: LabelSeparator = None,
    class_depth: ClassDepth = None,
    db: Db = None,
) -> None:
    """Label a dataset's pictures or documents, with no need to scan them again.

    PATH is a COCO or LVIS file, a CSV or JSONL of files and labels, a YOLO data.yaml, or a folder of YOLO or Pascal VOC
    files. It may also be the pictures themselves, if they are in Parquet, in tars or in a subfolder for each class.
    Loading a file again replaces what it said; other files add to it.

    For text, PATH is a JSONL, CSV or Parquet file whose rows have each document's id, or else its text.

    \b
      actdb ingest labels instances_val2017.json
      actdb ingest labels pets/ --dataset pets
      actdb ingest labels tags.jsonl --dataset news --label-column topic --span-column entities
    """
    import actdb

    actdb.ingest_labels(
        path,
        dataset=dataset,
        source=source,
        options=actdb.LabelOptions(file_column, None, label_separator, class_depth),
        id_column=id_column,
        text_column=text_column,
        label_columns=label_column or (),
        span_columns=span_column or (),
        db=db,
    )
