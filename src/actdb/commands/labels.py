"""Adding labels to pictures that are already in the index."""

from pathlib import Path
from typing import Annotated

import typer

from actdb.commands.app import ClassDepth, Db, FileColumn, LabelColumn, LabelSeparator, ingest_app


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
    label_column: LabelColumn = None,
    label_separator: LabelSeparator = None,
    class_depth: ClassDepth = None,
    db: Db = None,
) -> None:
    """Label a dataset's pictures, with no need to scan them again.

    PATH is a COCO or LVIS file, a CSV or JSONL of files and labels, a YOLO data.yaml, or a folder of YOLO or Pascal VOC
    files. It may also be the pictures themselves, if they are in Parquet, in tars or in a subfolder for each class.
    Loading a file again replaces what it said; other files add to it.

    \b
      actdb ingest labels instances_val2017.json
      actdb ingest labels pets/ --dataset pets
    """
    import actdb

    options = actdb.LabelOptions(file_column, label_column, label_separator, class_depth)
    actdb.ingest_labels(path, dataset=dataset, source=source, options=options, db=db)
