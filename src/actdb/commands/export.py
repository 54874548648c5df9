"""Taking the data elsewhere."""

from pathlib import Path
from typing import Annotated

import typer

from actdb.commands.app import Db, OwnFiles, app
from actdb.messages import counted, say


@app.command()
def export(
    folder: Annotated[Path, typer.Argument(metavar="FOLDER", help="Where to write. It is made if it is missing.")],
    only: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Just these views or tables; with commas, or repeated.")
    ] = None,
    pictures: Annotated[bool, typer.Option("--pictures", help="Also write the previews, as JPEG bytes.")] = False,
    paths: Annotated[bool, typer.Option("--paths", help="Write whole paths, not only their last part.")] = False,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace files of the same names.")] = False,
    files: OwnFiles = None,
    db: Db = None,
) -> None:
    """Write the index as Parquet files that pandas, Polars or Spark reads.

    Each built-in view, and each table of your own, becomes FOLDER/NAME.parquet. For one query's rows, use
    `actdb query ... -o FILE.parquet`.

    \b
      actdb export parquet
      actdb export parquet --only activations,images --pictures --overwrite
    """
    from actdb.index.export import export

    names = [name for names in only or [] for name in names.split(",")]
    rows = export(folder, only=names, pictures=pictures, paths=paths, overwrite=overwrite, files=files or [], db=db)
    say(f"Wrote {counted(sum(rows.values()), 'row')} in {counted(len(rows), 'file')} to {folder}.")
