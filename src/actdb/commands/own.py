"""What users add to an index themselves: saved queries, and notes on units."""

from typing import Annotated

import typer

from actdb.commands.app import Db, OwnFiles, app, queries_app
from actdb.errors import UserError
from actdb.messages import printable, say


@queries_app.command("save")
def save(
    name: Annotated[str, typer.Argument(metavar="NAME", help="Letters, digits and _.")],
    file_or_sql: Annotated[str, typer.Argument(metavar="FILE_OR_SQL", help="One SELECT, or a file that holds one.")],
    param: Annotated[
        list[str] | None,
        typer.Option(metavar="TEXT", help="name=default, or 'name TYPE = DEFAULT: meaning' in SQL. May be repeated."),
    ] = None,
    description: Annotated[str | None, typer.Option(metavar="TEXT", help="What the query answers.")] = None,
    replace: Annotated[bool, typer.Option("--replace", help="Replace your own query of that name.")] = False,
    files: OwnFiles = None,
    db: Db = None,
) -> None:
    """Keep a query of your own in the index, for the commands, the DuckDB shell, Python and the explorer.

    Each $name in the SQL is a parameter: required text, unless --param or the file's header says otherwise.
    `actdb queries show top_images` shows such a header.

    \b
      actdb queries save no_pets 'FROM top_images($unit, k := $k, excluding := $pets)' \\
          --param k=10 --param "pets VARCHAR[] = ['cat', 'dog']" --description 'Top images with no pet'
      actdb queries save no_pets no_pets.sql --replace
    """
    from actdb.index.own_queries import save_query

    query = save_query(
        name, file_or_sql, params=param or [], description=description, replace=replace, files=files or [], db=db
    )
    say(f"Saved {query.signature}.")


@queries_app.command("drop")
def drop(name: Annotated[str, typer.Argument(metavar="NAME", help="One of your own queries.")], db: Db = None) -> None:
    """Remove a saved query of your own. Its source is printed, so that it can be saved again.

    \b
      actdb queries drop no_pets > no_pets.sql
    """
    from actdb.index.own_queries import drop_query

    query = drop_query(name, db=db)
    print("\n".join(printable(line.expandtabs(4)) for line in query.source.splitlines()))
    say(f"Dropped {query.name}.")


@app.command()
def note(
    unit: Annotated[str | None, typer.Argument(metavar="[UNIT]", help="Such as 4d:493. Without it, list all.")] = None,
    words: Annotated[list[str] | None, typer.Argument(metavar="[TEXT]", help="Without it, print the note.")] = None,
    remove: Annotated[bool, typer.Option("--remove", help="Take the unit's note away.")] = False,
    scan: Annotated[str | None, typer.Option(metavar="NAME", help="A scan of the model meant.")] = None,
    unscanned: Annotated[bool, typer.Option("--unscanned", help="Trust a layer that the index does not know.")] = False,
    db: Db = None,
) -> None:
    """Put a note on a unit. It shows wherever the unit does, in every scan of that model.

    \b
      actdb note 4d:493 "fox snout"
      actdb note 4d:493 --remove
    """
    from actdb.index.connection import index_path
    from actdb.index.notes import all_notes, get_note, remove_note, set_note
    from actdb.index.reading import reading
    from actdb.render.table import table_text

    if remove and (unit is None or words):
        raise UserError("--remove takes a unit and no text.")
    if unit is None:
        with reading(index_path(db)) as connection:
            print(table_text(["unit", "note", "scans"], all_notes(connection, scan)), end="")
    elif remove:
        say(f"Removed the note on {unit}, which was: {remove_note(unit, scan=scan, db=db)}")
    elif words:
        before = set_note(unit, " ".join(words), scan=scan, unscanned=unscanned, db=db)
        say(f"Noted {unit}." + (f" The note was: {before}" if before else ""))
    elif (text := get_note(unit, scan=scan, db=db)) is not None:
        print(printable(text))
    else:
        say(f"{unit} has no note.")
