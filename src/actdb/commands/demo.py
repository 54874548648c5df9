"""A first look."""

from pathlib import Path
from typing import Annotated

import typer

from actdb.commands.app import Device, app


@app.command()
def demo(
    folder: Annotated[Path, typer.Option(help="Where the pictures, the index and the sheets go.")] = Path("data/demo"),
    bigrams: Annotated[bool, typer.Option(help="Also run the GPT-2 half, a download of 550 MB.")] = True,
    device: Device = "auto",
    db: Annotated[Path | None, typer.Option(metavar="FILE", help="Default: demo.duckdb in the folder.")] = None,
) -> None:
    """Scan crops of scikit-image's photographs with a ResNet, find its cat unit, and list what GPT-2 knows.

    It ignores ACTDB_DB, so that it never adds to your own index unasked.
    """
    from actdb.demos.demo import demo

    demo(folder, db or folder / "demo.duckdb", bigrams, device)
