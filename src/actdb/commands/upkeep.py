"""Looking at an index as a whole, and looking after it."""

from typing import Annotated, Literal

import typer

from actdb.commands.app import Db, Download, Weights, Yes, agrees, app
from actdb.errors import UserError
from actdb.messages import byte_size, counted, printable, say


@app.command()
def info(db: Db = None) -> None:
    """Show what the index holds, and the weights, preprocessing and versions that made it."""
    import actdb

    for number, (heading, facts) in enumerate(actdb.info(db=db).items()):
        print("\n" * bool(number) + printable(heading))
        for name, text in facts.items():
            for place, line in enumerate(text.split("\n")):
                print(f"  {'' if place else name:<15}{printable(line)}")


@app.command()
def default(
    name: Annotated[str | None, typer.Argument(help="A scan or a run. Leave it out to see the defaults.")] = None,
    clear: Annotated[bool, typer.Option("--clear", help="Have no defaults.")] = False,
    db: Db = None,
) -> None:
    """Choose the scan, or the bigram run, that saved queries take when several fit and none is named.

    Each model has its own default scan. Where the defaults of two models both fit, the later choice wins.

    \b
      actdb default inceptionv1-val2017
    """
    import actdb
    from actdb.index.connection import index_path
    from actdb.index.reading import reading
    from actdb.index.upkeep import names_of

    chosen = actdb.default(name, clear=clear, db=db)
    with reading(index_path(db)) as connection:
        for kind in ("scan", "run"):
            if names := names_of(connection, kind):
                print(printable(f"{kind}: {', '.join(chosen[kind]) or 'no default among ' + ', '.join(names)}"))


@app.command()
def verify(
    name: Annotated[str | None, typer.Argument(help="Recompute only this scan or run.")] = None,
    sample: Annotated[int, typer.Option(min=0, max=1000, help="Inputs or pairs to recompute in each; 0 for none.")] = 8,
    model: Annotated[str | None, typer.Option(help="The scan's model, if it moved or is your own code.")] = None,
    weights: Weights = None,
    download: Download = False,
    db: Db = None,
) -> None:
    """Check that the index is whole and consistent, and recompute a random sample in plain eager torch.

    It downloads nothing unless it is told to. It exits with status 1 if it finds a problem.
    """
    import actdb

    verdict = actdb.verify(name, sample=sample, model=model, weights=weights, download=download, db=db)
    lines = [f"Recomputed {what}." for what in verdict.recomputed]
    lines += [f"NOT recomputed: {what}" for what in verdict.not_recomputed]
    for line in (*lines, *verdict.problems):
        print(printable(line))
    if verdict.problems:
        raise UserError(f"Found {counted(len(verdict.problems), 'problem')}.")
    if not verdict.recomputed:
        print("The tables agree with each other. No value was recomputed, so none has been checked against a model.")
    elif verdict.not_recomputed:
        print("The tables agree with each other, and with what was recomputed. The rest has not been checked.")
    else:
        print("The index is consistent, and what was recomputed agrees with it.")


@app.command()
def drop(
    kind: Annotated[
        Literal["scan", "layer", "dataset", "previews", "labels", "run", "phrases"],
        typer.Argument(help="What to remove."),
    ],
    name: Annotated[str, typer.Argument(help="Its name, as `actdb info` shows it. For previews, their dataset's.")],
    dataset: Annotated[str | None, typer.Option(help="Whose labels, if two datasets have some of that name.")] = None,
    scan: Annotated[str | None, typer.Option(help="Whose layer, if several scans have it.")] = None,
    compact: Annotated[
        bool, typer.Option(help="Rewrite the file, so that nothing dropped is left in its bytes.")
    ] = True,
    yes: Yes = False,
    db: Db = None,
) -> None:
    """Remove a scan or a layer, a dataset or its previews, a label source, a bigram run or a phrase list, after asking.

    The file is then rewritten, which needs room for a second copy.

    \b
      actdb drop scan inceptionv1-val2017
      actdb drop previews val2017
    """
    from actdb.index import upkeep
    from actdb.index.connection import index_path
    from actdb.index.reading import reading
    from actdb.index.scans import preview_count

    path = index_path(db)
    if not upkeep.drop(path, kind, name, dataset, lambda what: yes or agrees(f"This removes {what}."), compact, scan):
        raise UserError("Nothing was dropped. Answer y, or add --yes.")
    with reading(path) as connection:
        left = preview_count(connection) if kind == "previews" else 0
        say(
            f"Dropped {'the previews of ' * (kind == 'previews')}{name}."
            + f" Other datasets still have {counted(left, 'preview')}." * bool(left)
            + " Its bytes stay in the file until `actdb compact`." * (not compact)
        )


@app.command()
def compact(
    discard_unfinished: Annotated[
        bool, typer.Option("--discard-unfinished", help="Also delete the work of interrupted ingests.")
    ] = False,
    db: Db = None,
) -> None:
    """Rewrite the index without the space and the remains of what was dropped. It needs room for a second copy."""
    import actdb

    before, after = actdb.compact(discard_unfinished=discard_unfinished, db=db)
    say(f"The index took {byte_size(before)}, and now takes {byte_size(after)}.")


@app.command()
def upgrade(db: Db = None) -> None:
    """Bring the index to this actdb's format and built-in queries, keeping your own tables and queries."""
    import actdb

    before, after = actdb.upgrade(db=db)
    change = f"is at format version {after}" if before == after else f"went from format version {before} to {after}"
    say(f"The index {change}, and its views and built-in queries are up to date.")
