"""Write the reference pages from the source: `make docs`. A test fails when they are out of date."""

import inspect
import re
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path

import typer

import actdb
from actdb.cli import app, load_commands
from actdb.index.objects import built_in_views
from actdb.queries.catalog import built_in_queries

DOCS = Path(__file__).parent
GENERATED = "<!-- Generated from the source by `make docs`. -->"


def cell(text: object) -> str:
    return " ".join(str(text).split()).replace("|", "\\|")


def table(header: list[str], rows: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(map(cell, row))} |" for row in [header, ["---"] * len(header), *rows])


def all_commands(command=None, path: str = "actdb") -> Iterator[tuple[str, object]]:
    load_commands()
    command = command or typer.main.get_command(app)
    for name, child in sorted(getattr(command, "commands", {}).items()):
        if hasattr(child, "commands"):
            yield from all_commands(child, f"{path} {name}")
        else:
            yield f"{path} {name}", child


def commands_page() -> Iterator[str]:
    yield "# Commands"
    yield (
        "Every command takes `--db FILE`; without it the index is `ACTDB_DB`, or `actdb.duckdb`. Results go to stdout "
        "and messages to stderr. A mistake ends with status 1, or 2 if it is in the command line itself."
    )
    for path, command in all_commands():
        description, _, examples = inspect.cleandoc(command.help).partition("\b")
        yield f"## {path}\n\n{description.strip()}"
        if examples:
            yield f"```text\n{inspect.cleandoc(examples)}\n```"
        rows = []
        for parameter in command.params:
            if parameter.name != "db":
                is_option = parameter.opts[0].startswith("-")
                name = (
                    ", ".join(parameter.opts + parameter.secondary_opts)
                    if is_option
                    else parameter.metavar or parameter.name.upper()
                )
                default = "" if parameter.default is None or parameter.default is False else f"`{parameter.default}`"
                rows.append([f"`{name}`", "required" if parameter.required else default, parameter.help or ""])
        if rows:
            yield table(["Argument", "Default", "Meaning"], rows)


def views_page() -> Iterator[str]:
    yield "# Views"
    yield "The same descriptions are in the file, as comments: `SELECT column_name, comment FROM duckdb_columns()`."
    for view in built_in_views():
        yield f"## {view.name}\n\n{view.description}"
        yield table(["Column", "Meaning"], [[f"`{name}`", text] for name, text in view.columns.items()])


def queries_page() -> Iterator[str]:
    yield "# Saved queries"
    yield "Each is a table macro in the file. [Asking questions](querying.md) says how to call one."
    queries = built_in_queries()
    yield table(["Topic", "Query", "Answers"], [[q.topic, f"[{q.name}](#{q.name})", q.summary] for q in queries])
    for topic, group in groupby(queries, lambda query: query.topic):
        yield f"## {topic.capitalize()}"
        for query in group:
            yield f"### {query.name}\n\n{query.description}"
            rows = [
                [f"`{p.name}`", p.type, "required" if p.default is None else f"`{p.default}`", p.description]
                for p in query.parameters
            ]
            yield table(["Parameter", "Type", "Default", "Meaning"], rows)


def python_page() -> Iterator[str]:
    yield "# Python"
    yield (
        "The commands call these. A mistake raises `actdb.UserError`, and progress goes to stderr. Where a function "
        "does what a command does, its arguments are that [command's](commands.md)."
    )
    entries = {f"actdb.{name}": getattr(actdb, name) for name in actdb.__all__ if name not in ("Index", "UserError")}
    methods = {"Index.query": actdb.Index.query, "Index.sheet": actdb.Index.sheet}
    for name, thing in ({"actdb.open": actdb.open} | methods | entries).items():
        parameters = [p.replace(annotation=p.empty) for p in inspect.signature(thing).parameters.values()]
        signature = str(inspect.Signature([p for p in parameters if p.name != "self"]))
        yield f"## {name}\n\n`{name}{re.sub(r'<function .*?>', '...', signature)}`\n\n{inspect.getdoc(thing)}"


def pages() -> dict[str, str]:
    makers = {"commands": commands_page, "views": views_page, "saved-queries": queries_page, "python": python_page}
    return {f"{name}.md": "\n\n".join([GENERATED, *make()]) + "\n" for name, make in makers.items()}


if __name__ == "__main__":
    for file_name, text in pages().items():
        (DOCS / file_name).write_text(text, encoding="utf-8")
