"""Asking questions."""

import shutil
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, TYPE_CHECKING, Annotated, Literal

import typer

from actdb.commands.app import Db, OwnFiles, Pairs, Question, app, queries_app
from actdb.errors import UserError
from actdb.messages import counted, printable, say

if TYPE_CHECKING:
    from actdb.index.questions import Result

Format = Literal["table", "csv", "json", "jsonl", "parquet"]
TERMINAL_ROWS = 100


@app.command()
def query(
    question: Question,
    pairs: Pairs = None,
    format: Annotated[Format | None, typer.Option(help="Default: by the suffix of -o, or else a table.")] = None,
    output: Annotated[Path | None, typer.Option("-o", "--output", metavar="FILE", help="Write to a file.")] = None,
    max_rows: Annotated[
        int | None, typer.Option(min=0, help=f"Rows of a table; 0 for all. Default: {TERMINAL_ROWS} on a terminal.")
    ] = None,
    files: OwnFiles = None,
    db: Db = None,
) -> None:
    """Run a saved query or any SQL, read-only.

    JSON and Parquet are exact. Tables round numbers. CSV is for spreadsheets: text that would be read as a formula
    gets a leading apostrophe.

    \b
      actdb query top_images unit=4e:55 excluding=cat,dog k=10
      actdb query 'FROM images WHERE list_contains(categories, $name)' name=cat -o cats.csv
      actdb query "FROM images JOIN 'ratings.csv' USING (file_name)" --file ratings.csv
    """
    from actdb.index.connection import Confinement, index_path, named_files
    from actdb.index.formats import SUFFIXES, write_parquet
    from actdb.index.questions import ask, typed_pairs
    from actdb.index.reading import reading

    index = index_path(db)
    if output:
        from actdb.files import check_output, replacing

        check_output(output, index)
    chosen = format or (SUFFIXES.get(output.suffix.lower()) if output else "table")
    if chosen is None:
        raise UserError(f"Cannot tell a format from the name {output}. Add --format, or use {', '.join(SUFFIXES)}.")
    if chosen == "parquet" and not output and sys.stdout.isatty():
        raise UserError("Parquet is not for a terminal. Add -o FILE.parquet.")
    with ExitStack() as stack:
        draft = stack.enter_context(replacing(output)) if output else None
        parquet = (draft or stack.enter_context(piped_file())).resolve() if chosen == "parquet" else None
        allowed = (*named_files(files or []), *filter(None, [parquet]))
        connection = stack.enter_context(reading(index, Confinement(allowed)))
        result = ask(connection, question, typed_pairs(question, pairs or []))
        if parquet:
            write_parquet(result, parquet)
        else:
            out = stack.enter_context(draft.open("w", encoding="utf-8", newline="")) if draft else sys.stdout
            write_text(result, chosen, out, max_rows)
    sys.stdout.flush()  # Here a closed pipe or a full disk is still reported plainly.


def write_text(result: Result, format: str, out: IO[str], max_rows: int | None) -> None:
    from actdb.index.formats import write_csv, write_json, write_jsonl
    from actdb.render.table import write_table

    if format == "table":
        if out.isatty():
            rows = TERMINAL_ROWS if max_rows is None else max_rows
            write_table(result, out, rows or None, shutil.get_terminal_size().columns)
        else:
            write_table(result, out, max_rows or None)
    elif format == "json":
        write_json(result, out)
    elif format == "jsonl":
        write_jsonl(result, out)
    elif guarded := write_csv(result, out):
        say(f"Put an apostrophe before {counted(guarded, 'cell')} that a spreadsheet would run. JSON is exact.")


@contextmanager
def piped_file() -> Iterator[Path]:
    """A file to write, whose contents then go to standard output."""
    from tempfile import TemporaryDirectory

    with TemporaryDirectory() as folder:
        path = Path(folder) / "result"
        yield path
        with path.open("rb") as file:
            shutil.copyfileobj(file, sys.stdout.buffer)


@queries_app.command("list")
def list_queries(db: Db = None) -> None:
    """List the index's saved queries, by topic."""
    from actdb.index.connection import index_path
    from actdb.index.reading import reading
    from actdb.index.saved_queries import stored_queries
    from actdb.render.table import table_text

    with reading(index_path(db)) as connection:
        rows = [(query.topic, query.name, query.summary) for query in stored_queries(connection)]
    print(table_text(["topic", "name", "answers"], rows), end="")


@queries_app.command("show")
def show_query(name: str, db: Db = None) -> None:
    """Print a saved query: what it answers, its parameters and its SQL.

    \b
      actdb queries show top_images
    """
    from actdb.index.connection import index_path
    from actdb.index.questions import find_query
    from actdb.index.reading import reading

    with reading(index_path(db)) as connection:
        source = find_query(connection, name.lower()).source
    print("\n".join(printable(line.expandtabs(4)) for line in source.strip().splitlines()))
