"""Browsing an index."""

from typing import Annotated

import typer

from actdb.commands.app import Db, app
from actdb.errors import require_extra


@app.command()
def serve(
    port: Annotated[int, typer.Option(min=0, max=65535, help="On 127.0.0.1. With 0, any that is free.")] = 8642,
    seconds: Annotated[float, typer.Option(min=0.1, help="Time limit of the SQL typed into the page.")] = 10,
    memory: Annotated[int, typer.Option(min=300, metavar="MB", help="Memory limit of each query.")] = 2000,
    max_rows: Annotated[int, typer.Option(min=1, help="How many rows of a result the page shows.")] = 1000,
    db: Db = None,
) -> None:
    """Browse the index in a web browser, with no model.

    Open the link that it prints. Only this machine can connect, and only with the token in that link. An ingest can
    publish meanwhile, and the next page shows the new data.

    \b
      actdb serve --db actdb.duckdb
    """
    require_extra("serve", "flask", "waitress", "psutil")
    from actdb.explorer.server import serve
    from actdb.explorer.workers import Limits
    from actdb.index.connection import index_path

    serve(index_path(db), port, Limits(seconds, memory * 10**6), max_rows)
