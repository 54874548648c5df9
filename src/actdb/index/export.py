"""An index as a folder of Parquet files, for tools that do not read DuckDB's."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import quote

from actdb.errors import UserError, nearest
from actdb.index.connection import STORE, Connection, identifier, index_path, literal, reading, scalar
from actdb.index.writing import MEMORY_LIMIT
from actdb.messages import say

PICTURES = "previews"
PICTURES_IN_A_GROUP = 2048  # A group of rows is held whole, by this writer and by every reader.
ROWS_IN_A_GROUP = 122_880

# Parquet would round 128-bit integers to doubles, and its readers disagree about the rest.
PORTABLE_TYPES = {
    "U?HUGEINT": "DECIMAL(38, 0)",
    "JSON|UUID|BIT|BIGNUM|INTERVAL|TIME|TIME WITH TIME ZONE": "VARCHAR",
}


def export(
    folder: str | os.PathLike[str],
    *,
    only: Sequence[str] = (),
    pictures: bool = False,
    overwrite: bool = False,
    db: str | os.PathLike[str] | None = None,
) -> dict[Path, int]:
    """Write each built-in view and each table of your own as NAME.parquet, and return the rows in each file.

    `only` names the views and tables to write instead. `pictures` adds previews.parquet, of image_key and jpeg.
    """
    target = Path(folder).expanduser()
    if target.exists() and not target.is_dir():
        raise UserError(f"{target} is a file. Name a folder to write the Parquet files in.")
    with reading(index_path(db)) as connection:
        sources = {
            name: f"main.{identifier(name)}" for name in chosen(connection, [only] if isinstance(only, str) else only)
        }
        if pictures:
            if PICTURES in map(str.lower, sources):
                raise UserError(
                    f"Your own {PICTURES} and the pictures need one file name. Leave yours out with --only."
                )
            sources[PICTURES] = f"{STORE}.previews"
        paths = {name: target / f"{file_stem(name)}.parquet" for name in sources}
        for path in paths.values():
            if path.is_dir():
                raise UserError(f"{path} is a folder, and is never replaced. Export to another place.")
            if os.path.lexists(path) and not overwrite:
                raise UserError(f"{path} is there already. Name another folder, or add --overwrite.")
        target.mkdir(parents=True, exist_ok=True)
        # Files are moved into place only when all are whole, so that a folder never mixes two states of the index.
        with TemporaryDirectory(prefix=".actdb-export-", dir=target) as drafts:
            connection.execute(f"SET memory_limit = '{MEMORY_LIMIT}'; SET threads = {min(os.cpu_count() or 1, 4)}")
            rows = {}
            for name, source in sources.items():
                group = PICTURES_IN_A_GROUP if pictures and name == PICTURES else ROWS_IN_A_GROUP
                rows[paths[name]] = write_table(connection, source, Path(drafts, paths[name].name), group)
            for path in rows:
                Path(drafts, path.name).replace(path)
            connection.execute("RESET memory_limit; RESET threads")
    if (older := target / f"{PICTURES}.parquet").exists() and older not in rows:
        say(f"{older} is from before, and may hold pictures. This export has none.")
    return rows


def chosen(connection: Connection, only: Sequence[str]) -> list[str]:
    """A view of the user's may read anything, or cost anything, so it is written only if it is named."""
    relations = connection.execute(
        f"""SELECT
            table_name,
            table_type = 'BASE TABLE' OR table_name IN (SELECT name FROM {STORE}.installed WHERE kind = 'VIEW')
        FROM information_schema.tables
        WHERE table_catalog = current_database() AND table_schema = 'main' ORDER BY table_name"""
    ).fetchall()
    names = {name.lower(): name for name, _ in relations}
    wanted = [name.strip() for name in only if name.strip()]
    for name in wanted:
        if name.lower() not in names:
            raise UserError(f"No view or table is called {name!r}. Nearest: {nearest(name, names.values())}.")
    return [names[name.lower()] for name in wanted] or [name for name, is_usual in relations if is_usual]


def file_stem(name: str) -> str:
    """A table's name may hold slashes and dots, which must not lead out of the folder."""
    return re.sub(r"[^\w -]", lambda found: quote(found[0], safe="").replace(".", "%2E"), name)


def write_table(connection: Connection, source: str, path: Path, rows_in_a_group: int) -> int:
    columns = []
    for name, type_name, *_ in connection.execute(f"DESCRIBE {source}").fetchall():
        cast = next((f"::{to}" for shape, to in PORTABLE_TYPES.items() if re.fullmatch(shape, type_name)), "")
        columns.append(f"{identifier(name)}{cast} AS {identifier(name)}")
    rows: int = scalar(
        connection,
        f"COPY (SELECT {', '.join(columns)} FROM {source}) TO {literal(str(path.resolve()))} "
        f"(FORMAT parquet, COMPRESSION zstd, ROW_GROUP_SIZE {rows_in_a_group})",
    )
    return rows
