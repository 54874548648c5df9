"""The command groups, and the options that commands share."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from actdb.errors import Unconfirmed
from actdb.messages import say

STYLE: dict[str, Any] = {
    "no_args_is_help": True,
    "add_completion": False,
    "pretty_exceptions_enable": False,
    "rich_markup_mode": None,
    "context_settings": {"help_option_names": ["-h", "--help"], "max_content_width": 110},
}

app = typer.Typer(help="Run a model once; ask questions for ever. Start with `actdb demo`.", **STYLE)
ingest_app = typer.Typer(help="Run a model or read labels, and add the result to the index.", **STYLE)
queries_app = typer.Typer(help="List, show, save and drop saved queries.", **STYLE)
app.add_typer(ingest_app, name="ingest")
app.add_typer(queries_app, name="queries")

Db = Annotated[Path | None, typer.Option("--db", metavar="FILE", help="The index. Default: ACTDB_DB, or actdb.duckdb.")]
Device = Annotated[str, typer.Option(help="cpu, cuda, cuda:N, mps, or auto: ACTDB_DEVICE, else any GPU.")]
Cluster = Annotated[str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask scheduler.")]
Weights = Annotated[
    Path | None, typer.Option(metavar="FILE", help="A .safetensors or .pth. InceptionV1's default is inception5h.")
]
Question = Annotated[str, typer.Argument(metavar="SAVED_QUERY_OR_SQL", help="A saved query's name, or any SQL.")]
Pairs = Annotated[
    list[str] | None,
    typer.Argument(metavar="name=value", help="Parameters. Write a list with commas, or as JSON."),
]
OwnFiles = Annotated[
    list[Path] | None,
    typer.Option("--file", metavar="PATH", help="A file or folder of yours that the SQL may read. May be repeated."),
]
FileColumn = Annotated[str | None, typer.Option(metavar="NAME", help="In a table of labels, the column of files.")]
LabelColumn = Annotated[str | None, typer.Option(metavar="NAME", help="In a table of labels, the column to read.")]
LabelSeparator = Annotated[
    str | None, typer.Option(metavar="TEXT", help="What separates the labels in one cell, such as ' ', or none.")
]
ClassDepth = Annotated[
    int | None, typer.Option(metavar="N", help="With subfolders for labels, which folder is the class, from 1.")
]
TextColumn = Annotated[str, typer.Option(metavar="NAME", help="In a corpus, the column of text.")]
IdColumn = Annotated[str | None, typer.Option(metavar="NAME", help="The column that names each document. Default: id.")]
LabelColumns = Annotated[
    list[str] | None, typer.Option(metavar="NAME", help="A column of categories. For text, repeat it for several.")
]
SpanColumns = Annotated[
    list[str] | None, typer.Option(metavar="NAME", help="A column of spans of text, each [start, end, label].")
]
Saes = Annotated[
    list[str] | None,
    typer.Option(metavar="PATH", help="A SAELens or sparsify folder, or a release as RELEASE:ID. May be repeated."),
]
Directions = Annotated[
    list[Path] | None, typer.Option(metavar="FILE", help="A .npy, .safetensors or .pt with a row for each direction.")
]
BasisNames = Annotated[
    list[str] | None,
    typer.Option("--name", metavar="NAME", help="The layer that an SAE or directions become. Default: as their file."),
]
AllowPoorFit = Annotated[
    bool, typer.Option("--allow-poor-fit", help="Go on with an SAE that names another model or reconstructs badly.")
]
Download = Annotated[
    bool, typer.Option("--download", help="Fetch a model that the index names and this machine lacks.")
]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask before removing anything.")]


def agrees(consequence: str) -> bool:
    say(f"{consequence} Go on? [y/N]")
    return sys.stdin.readline().strip().lower() in ("y", "yes")


def asking_first(ingest: Callable[..., object], yes: bool) -> None:
    """Run an ingest, and at a terminal ask before it removes much."""
    try:
        ingest(yes=yes)
    except Unconfirmed as error:
        if not sys.stdin.isatty() or not agrees(error.loss):
            raise
        ingest(yes=True)
