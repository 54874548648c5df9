"""Connecting to an index: waiting for whoever holds it, and making sure that it is ours.

An index may come from anyone, and its views and macros are SQL that runs when they are read. So every connection is
confined: it can reach the index and the files that the user named, and nothing else.
"""

import os
import re
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import gettempdir
from typing import Any

import duckdb

from actdb.advice import default_index
from actdb.errors import UserError
from actdb.index.turns import ask_for_turn, stop_asking
from actdb.messages import say

Connection = duckdb.DuckDBPyConnection
Files = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]
Refusal = duckdb.InvalidInputException  # What error() in a saved query raises.

STORE = "_actdb_store"
FORMAT_VERSION = 2
DEFAULT_WAIT_SECONDS = 60
SPILL = "actdb-spill"
OLDEST_DUCKDB = "v1.4.0"
# What SQL may still set. None of these names a file.
OPEN_SETTINGS = (
    *("memory_limit", "threads", "preserve_insertion_order", "disabled_optimizers"),
    *("TimeZone", "default_order", "default_null_order", "explain_output"),
)


@dataclass(frozen=True)
class Confinement:
    """`files` are the files and folders that SQL may reach besides the index, and `drafts` a folder for actdb's output.

    With `memory_bytes`, SQL gets that much memory, cannot spill to disk, and can change no setting.
    """

    files: tuple[Path, ...] = ()
    drafts: Path | None = None
    memory_bytes: int | None = None

    def sql(self, spill: Path) -> str:
        def listed(values: Iterable[object]) -> str:
            return f"[{', '.join(literal(str(value)) for value in values)}]"

        if self.memory_bytes:
            limits = f"SET memory_limit = '{self.memory_bytes:d}B'; SET temp_directory = ''"
        else:
            limits = f"SET temp_directory = {literal(str(spill))}; SET allowed_configs = {listed(OPEN_SETTINGS)}"
        folders = [*filter(Path.is_dir, self.files), *filter(None, [self.drafts])]
        return (
            f"{limits}; SET allowed_paths = {listed(file for file in self.files if not file.is_dir())};"
            f"SET allowed_directories = {listed(folders)};"
            "SET enable_external_access = false; SET lock_configuration = true"
        )


def named_files(files: Files) -> tuple[Path, ...]:
    """The user's own files and folders, for SQL that joins them to the index."""
    given = [files] if isinstance(files, str | os.PathLike) else files
    paths = tuple(Path(file).expanduser().resolve() for file in given)
    if absent := [path for path in paths if not path.exists()]:
        raise UserError(f"There is no file or folder {absent[0]} to give to the SQL.")
    return paths


def index_path(db: str | os.PathLike[str] | None) -> Path:
    """The file meant: the one given, or ACTDB_DB, or actdb.duckdb."""
    path = Path(db).expanduser().resolve() if db else default_index()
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


def log_file(path: Path) -> Path:
    return path.with_name(path.name + ".wal")


def require_file(path: Path) -> None:
    if path.exists():
        return
    if has_unpublished_parts(path):
        raise UserError(
            f"There is no index at {path} yet: its first ingest has not finished. If that has stopped, run it again, "
            f"or delete {parts_folder(path).name} to discard its work."
        )
    beside = min(path.parent.glob("*.duckdb"), default=None)
    advice = f"such as {beside.name} in that folder" if beside else "or make one with `actdb ingest images FOLDER`"
    raise UserError(f"There is no index at {path}. Name one with --db or ACTDB_DB, {advice}.")


def connect(path: Path, *, read_only: bool, confinement: Confinement | None = None) -> Connection:
    """A connection to a DuckDB instance of its own, since confining a shared one would confine the user's too."""
    config: dict[str, Any] = dict.fromkeys(
        ["autoinstall_known_extensions", "autoload_known_extensions", "allow_persistent_secrets"], False
    )
    connection = duckdb.connect(config=config)
    try:
        connection.execute("SET enable_progress_bar = false; SET python_enable_replacements = false")
        attach(connection, path, read_only)
        # Readers may not be able to write beside the index, and an ingest's own folder is cleared after a kill.
        parts = path.parent if path.parent.suffix == ".parts" else parts_folder(path)
        place = Path(gettempdir()) if read_only or not parts.is_dir() else parts
        connection.execute((confinement or Confinement()).sql(place / f"{SPILL}-{os.urandom(8).hex()}"))
        return using_index(connection)
    except BaseException:
        connection.close()
        raise
    finally:
        if not read_only:
            stop_asking(path)


def attach(connection: Connection, path: Path, read_only: bool) -> None:
    """Wait for other processes: for as long as an ingest is publishing, and a bounded time for anything else."""
    patience = wait_seconds()
    started = time.monotonic()
    told = False
    # The type stops DuckDB from taking the file for another kind and fetching an extension to read it.
    options = "READ_ONLY" if read_only else "READ_WRITE" if path.exists() else f"STORAGE_VERSION '{OLDEST_DUCKDB}'"
    while True:
        try:
            connection.execute(f"ATTACH {literal(str(path))} AS {catalog_name(path)} (TYPE duckdb, {options})")
            return
        except duckdb.Error as error:
            found = re.search(r"(?:held|open) in\s+(.*?) \(PID (\d+)\)", str(error))
            if re.search("No locks available|not supported|not implemented", str(error)) and "lock" in str(error):
                raise no_locks(path) from None
            if "Unique file handle conflict" in str(error):
                pid, holder = None, "another connection in this process"
            elif re.search("Could not set lock|already open in", str(error)):
                pid, holder = (found[2], f"process {found[2]} ({found[1]})") if found else (None, "another process")
            else:
                raise UserError(f"Cannot open {path} as an actdb index: {plain_message(error)}") from None
        if not read_only and not holder.rstrip(")").endswith(("duckdb", "duckdb.exe")):  # A shell never gives way.
            ask_for_turn(path)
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


def no_locks(path: Path) -> UserError:
    return UserError(
        f"The disk that holds {path} has no file locks, which DuckDB needs. Some network disks are mounted so. "
        "Keep the index on a local disk, and name it with --db."
    )


def catalog_name(path: Path) -> str:
    """What the DuckDB shell calls the file, so that the same SQL runs in both."""
    stem = path.name.lstrip(".").partition(".")[0]
    return identifier(f"{stem}_db" if stem.lower() in ("", "main", "memory", "system", "temp") else stem)


def using_index(connection: Connection) -> Connection:
    name = scalar(connection, "SELECT database_name FROM duckdb_databases() WHERE path IS NOT NULL")
    return connection.execute(f"USE {identifier(name)}")


def cursor(connection: Connection) -> Connection:
    """Another connection to the same index, for another thread or another transaction."""
    return using_index(connection.cursor())


def wait_seconds() -> float:
    try:
        return float(os.environ.get("ACTDB_WAIT", DEFAULT_WAIT_SECONDS))
    except ValueError:
        raise UserError(f"ACTDB_WAIT must be a number of seconds, not {os.environ['ACTDB_WAIT']!r}.") from None


def format_version(connection: Connection, path: Path) -> int:
    try:
        version: int = scalar(connection, f"SELECT format_version FROM {STORE}.about")
    except duckdb.CatalogException, duckdb.BinderException:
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
    except (duckdb.Error, RuntimeError) as error:
        # DuckDB wraps Ctrl-C in an error of its own, and only spells it out if it came inside a stream of batches.
        # See test_ctrl_c_or_too_little_memory_in_a_write_changes_nothing.
        if isinstance(error.__cause__, KeyboardInterrupt) or re.search(
            "Query interrupted|KeyboardInterrupt", str(error)
        ):
            raise KeyboardInterrupt from None
        if not isinstance(error, duckdb.Error):
            raise
        raise UserError(plain_message(error)) from error


def plain_message(error: Exception) -> str:
    message = re.split(r"\n\s*LINE \d+:", str(error))[0]
    if refused := re.search(r'Cannot access (?:file|directory) "(.*)" - file system operations are disabled', message):
        return (
            f"The SQL, or a view in the index, asks for {refused[1]}, and SQL reads only the index. If you mean it to "
            "be read, give it to the command query, sheet or export with --file (in Python, files=)."
        )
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
