"""A first look."""

from pathlib import Path
from typing import Annotated

import typer

from actdb.commands.app import Device, app


@app.command()
def demo(
    folder: Annotated[Path, typer.Option(help="Where the pictures, the index and the sheets go.")] = Path("data/demo"),
    bigrams: Annotated[bool, typer.Option(help="Also run GPT-2, for text and bigrams: a download of 550 MB.")] = True,
    device: Device = "auto",
    db: Annotated[Path | None, typer.Option(metavar="FILE", help="Default: demo.duckdb in the folder.")] = None,
) -> None:
    """Find a ResNet's cat unit in photographs and GPT-2's code neuron in text, and list the names that GPT-2 knows.

    It ignores ACTDB_DB, so that it never adds to your own index unasked.
    """
    from actdb.demos.demo import demo

    demo(folder, db or folder / "demo.duckdb", bigrams, device)
