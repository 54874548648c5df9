"""Opening an index to read: waiting for whoever holds it, and making sure that it is ours."""

import os
import re
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import gettempdir
from typing import Any

import duckdb

from actdb.errors import UserError
from actdb.messages import say

Connection = duckdb.DuckDBPyConnection
Refusal = duckdb.InvalidInputException  # What error() in a saved query raises.

STORE = "_actdb_store"
FORMAT_VERSION = 1
DEFAULT_WAIT_SECONDS = 60
SPILL = "actdb-spill"


def index_path(db: str | os.PathLike[str] | None) -> Path:
    """The file meant: the one given, or ACTDB_DB, or actdb.duckdb."""
    path = Path(db or os.environ.get("ACTDB_DB") or "actdb.duckdb").expanduser().resolve()
    if path.is_dir():
        raise UserError(f"{path} is a folder. Name the index's file, such as {path / 'actdb.duckdb'}.")
    if path.name.lower().split(".")[0] == STORE:
        raise UserError(f"An index cannot be called {STORE}, which is its own schema's name. Rename the file.")
    return path


def parts_folder(path: Path) -> Path:
    """Where an ingest keeps its unpublished work."""
    return path.with_name(path.name + ".parts")


def has_unpublished_parts(path: Path) -> bool:
    return any(parts_folder(path).glob("*/*/*.json"))


def running_ingest(path: Path) -> str | None:
    """The process id that the latest unfinished ingest of this index left."""
    try:
        return (parts_folder(path) / "pid").read_text()
    except OSError:
        return None


@contextmanager
def reading(path: Path) -> Iterator[Connection]:
    if not path.exists() and has_unpublished_parts(path):
        raise UserError(
            f"There is no index at {path} yet: its first ingest has not finished. If that has stopped, run it again, "
            f"or delete {parts_folder(path).name} to discard its work."
        )
    if not path.exists():
        beside = min(path.parent.glob("*.duckdb"), default=None)
        advice = f"such as {beside.name} in that folder" if beside else "or make one with `actdb ingest`"
        raise UserError(f"There is no index at {path}. Name one with --db or ACTDB_DB, {advice}.")
    with connect(path, read_only=True) as connection, plain_errors():
        format_version(connection, path)
        yield connection


def connect(path: Path, *, read_only: bool) -> Connection:
    """Wait for other processes: for as long as an ingest is publishing, and a bounded time for anything else."""
    patience = wait_seconds()
    started = time.monotonic()
    told = False
    while True:
        try:
            # The prefix stops DuckDB from taking the file for another kind and fetching an extension to read it.
            connection = duckdb.connect(f"duckdb:{path}", read_only=read_only)
            break
        except duckdb.ConnectionException:
            pid, holder = None, "another connection in this process"
        except duckdb.Error as error:
            if not re.search("Could not set lock|already open in", str(error)):
                raise UserError(f"Cannot open {path} as an actdb index: {plain_message(error)}") from None
            found = re.search(r"(?:held|open) in\s+(.*?) \(PID (\d+)\)", str(error))
            pid, holder = (found[2], f"process {found[2]} ({found[1]})") if found else (None, "another process")
        waited = time.monotonic() - started
        publishing = pid is not None and pid == running_ingest(path)
        if waited > patience and not publishing:
            advice = "Close it, or reopen it with `duckdb -readonly`," if read_only else "Close it"
            raise UserError(f"{path.name} is held open by {holder}. {advice} and run this again.")
        if waited > 1 and not told:
            until = "to finish publishing" if publishing else f"to close {path.name} (at most {patience:g} s)"
            say(f"Waiting for {holder} {until}.")
            told = True
        time.sleep(0.02)
    configure(connection, path, read_only)
    return connection


def configure(connection: Connection, path: Path, read_only: bool) -> None:
    connection.execute(
        "SET autoinstall_known_extensions = false; SET autoload_known_extensions = false;"
        "SET enable_progress_bar = false; SET python_enable_replacements = false"
    )
    # DuckDB would keep the prefix in the name of the folder that it spills to. Readers may not be able to write beside
    # the index, and an ingest's own folder is cleared after a kill.
    if scalar(connection, "SELECT current_setting('temp_directory')").startswith("duckdb:"):
        place = Path(gettempdir()) if read_only or not parts_folder(path).is_dir() else parts_folder(path)
        connection.execute(f"SET temp_directory = {literal(str(place / f'{SPILL}-{os.urandom(8).hex()}'))}")


def wait_seconds() -> float:
    try:
        return float(os.environ.get("ACTDB_WAIT", DEFAULT_WAIT_SECONDS))
    except ValueError:
        raise UserError(f"ACTDB_WAIT must be a number of seconds, not {os.environ['ACTDB_WAIT']!r}.") from None


def format_version(connection: Connection, path: Path) -> int:
    try:
        version: int = scalar(connection, f"SELECT format_version FROM {STORE}.about")
    except (duckdb.CatalogException, duckdb.BinderException):
        raise UserError(f"{path} is a DuckDB database but not an actdb index. Name another file with --db.") from None
    if version > FORMAT_VERSION:
        raise UserError(
            f"{path} has format version {version}, and this actdb knows up to {FORMAT_VERSION}. Install a newer actdb."
        )
    return version


@contextmanager
def plain_errors() -> Iterator[None]:
    """DuckDB's errors come from the user's SQL, names or disk, so they are shown as such."""
    try:
        yield
    except duckdb.Error as error:
        raise UserError(plain_message(error)) from error


def plain_message(error: Exception) -> str:
    message = re.split(r"\n\s*LINE \d+:", str(error))[0]
    return message.removeprefix("Invalid Input Error: ").strip()


def scalar(connection: Connection, sql: str, values: Sequence[Any] | Mapping[str, Any] | None = None) -> Any:
    """The first column of the first row, or None."""
    rows = connection.execute(sql, values).fetchall()
    return rows[0][0] if rows else None


def records(
    connection: Connection, sql: str, values: Sequence[Any] | Mapping[str, Any] | None = None
) -> list[dict[str, Any]]:
    result = connection.execute(sql, values)
    names = [column[0] for column in result.description]
    return [dict(zip(names, row, strict=True)) for row in result.fetchall()]


def literal(text: str) -> str:
    """Text as SQL, for the statements that take no bound parameter."""
    return "'" + text.replace("'", "''") + "'"


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
