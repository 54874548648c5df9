"""The `actdb` command. Each module of `commands` adds its own commands to the app."""

import io
import os
import sys
from importlib import import_module
from pathlib import Path
from typing import Annotated

import typer

from actdb import commands
from actdb.commands.app import app, ingest_app, queries_app
from actdb.errors import UserError
from actdb.messages import say
from actdb.version import VERSION


def load_commands(first_word: str = "") -> None:
    """Every command, unless one of the quick ones is being run."""
    modules = sorted(path.stem for path in Path(commands.__file__).parent.glob("[!_]*.py"))
    for module in [first_word] if first_word in ("query", "sheet") else modules:
        import_module(f"actdb.commands.{module}")
    for group in (app, ingest_app, queries_app):
        for command in group.registered_commands:  # A list of commands would cut each off at the end of its line.
            command.short_help = " ".join(str(command.callback.__doc__).partition("\n\n")[0].split())


def print_version(asked: bool) -> None:
    if asked:
        print(f"actdb {VERSION}")
        raise typer.Exit


@app.callback()
def options(
    version: Annotated[
        bool, typer.Option("--version", callback=print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    pass


def main() -> None:
    # Our progress and errors speak for the model libraries, and none of them reports on its use.
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    if isinstance(sys.stdout, io.TextIOWrapper) and not sys.stdout.isatty():
        sys.stdout.reconfigure(encoding="utf-8")  # Windows would give a pipe or a file its old code page.
    load_commands(*sys.argv[1:2])
    try:
        app(prog_name="actdb")
    except UserError as error:
        say(f"Error: {error}")
        sys.exit(1)
    except OSError as error:
        say(f"Error: {error.strerror or error}{f': {error.filename}' if error.filename else ''}")
        sys.exit(1)
    except MemoryError:
        say("Error: This machine ran out of memory. Close other programs, or ask for less, and run this again.")
        sys.exit(1)
