"""Drawing a query's rows."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from actdb.commands.app import Db, OwnFiles, Pairs, Question, app
from actdb.messages import counted, say


@app.command()
def sheet(
    question: Question,
    pairs: Pairs = None,
    output: Annotated[Path, typer.Option("-o", "--output", metavar="FILE", help="A .png, .jpg or .html.")] = Path(
        "sheet.png"
    ),
    pole: Annotated[Literal["max", "min"] | None, typer.Option(help="Which peak to draw, for rows with both.")] = None,
    columns: Annotated[int | None, typer.Option(help="Tiles in a row. Default: 8, or 4 with --whole.")] = None,
    tile: Annotated[
        int | None, typer.Option(help="A tile's side in pixels. Default: 128, or 256 with --whole.")
    ] = None,
    crop: Annotated[float, typer.Option(help="A crop's side, as a share of the model's input.")] = 0.45,
    whole: Annotated[
        bool, typer.Option("--whole", help="Whole passages, or whole photographs with their boxes.")
    ] = False,
    outline: Annotated[bool, typer.Option("--outline", help="Outline the objects under the peak.")] = False,
    title: Annotated[str | None, typer.Option(help="In place of the title made from the query.")] = None,
    row_by: Annotated[str | None, typer.Option(metavar="COLUMN", help="Start a new row when this changes.")] = None,
    per_page: Annotated[int | None, typer.Option(help="Tiles on a page. Default: ten rows of them.")] = None,
    unique: Annotated[bool, typer.Option("--unique", help="Leave out copies of a picture that is shown.")] = False,
    heat: Annotated[
        bool, typer.Option("--heat", help="Colour each picture by the unit's value at every cell.")
    ] = False,
    files: OwnFiles = None,
    db: Db = None,
) -> None:
    """Draw a query's rows as crops around their peaks, as highlighted text, or as a chart of bigrams or a histogram.

    Rows need a passage_key, or else an image_key with peak_x and peak_y or a pole's row and column.
    Further pages go to sheet-2.png and so on.

    \b
      actdb sheet top_images unit=4e:55 excluding=cat,dog -o pointed.png
      actdb sheet top_passages unit=mlp6:1237 excluding=news -o passages.html
      actdb sheet "FROM activations WHERE channel = 55 ORDER BY min_value LIMIT 16" --pole min --whole -o low.html
    """
    from actdb.files import check_output
    from actdb.index.connection import Confinement, index_path, named_files
    from actdb.index.questions import typed_pairs
    from actdb.index.reading import reading
    from actdb.render.sheet_files import HTML_SUFFIXES, check_suffix, page_path, write_sheet
    from actdb.render.sheets import Sheet, SheetOptions

    index = index_path(db)
    check_output(output, index)
    check_suffix(output)
    options = SheetOptions(pole, columns, tile, crop, whole, outline, title, row_by, per_page, unique, heat)
    with reading(index, Confinement(named_files(files or []))) as connection:
        drawn = Sheet(connection, question, typed_pairs(question, pairs or []), options)
        written = write_sheet(drawn, output)
    say(f"Drew {counted(len(drawn.rows), 'row')} in {written[0]}{f' to {written[-1].name}' if written[1:] else ''}.")
    if output.suffix.lower() not in HTML_SUFFIXES and any(each.needs_browser for each in drawn.excerpts):
        say("Some of this text runs from right to left, or has emoji. Only an .html sheet shows that properly.")
    if (following := page_path(output, len(written) + 1)).exists():
        say(f"{following.name} was there before, and is no page of this sheet.")
