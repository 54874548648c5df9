"""An index as a folder of Parquet files, for tools that do not read DuckDB's."""

import os
import re
import shutil
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import quote

from actdb.errors import UserError, nearest
from actdb.index.connection import (
    STORE,
    Confinement,
    Connection,
    Files,
    identifier,
    index_path,
    literal,
    named_files,
    scalar,
)
from actdb.index.reading import reading
from actdb.index.transaction import limit_memory
from actdb.messages import say

PICTURES = "previews"
PICTURES_IN_A_GROUP = 2048  # A group of rows is held whole, by this writer and by every reader.
ROWS_IN_A_GROUP = 122_880

# The columns of built-in views that may hold a path. A language model in a folder is named by its path.
PATH_COLUMNS = {
    **dict.fromkeys(["datasets", "label_sources"], "location"),
    **dict.fromkeys(["runs", "phrases", "tokens"], "model"),
}

ABOVE_HOMES = ("/", "/home", "/Users", "C:\\", "C:\\Users")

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
    paths: bool = False,
    overwrite: bool = False,
    files: Files = (),
    db: str | os.PathLike[str] | None = None,
) -> dict[Path, int]:
    """Write each built-in view and each table of your own as NAME.parquet, and return the rows in each file.

    `only` names the views and tables to write instead. `pictures` adds previews.parquet, of image_key and jpeg.
    A path on this machine is cut to its last part, unless `paths` is set. `files` are any that your own views read.
    """
    target = Path(folder).expanduser()
    if target.exists() and not target.is_dir():
        raise UserError(f"{target} is a file. Name a folder to write the Parquet files in.")
    drafts = target.resolve() / f".actdb-export-{os.urandom(8).hex()}"
    with reading(index_path(db), Confinement(named_files(files), drafts)) as connection:
        sources = {
            name: f"main.{identifier(name)}" for name in chosen(connection, [only] if isinstance(only, str) else only)
        }
        if not paths:
            sources = {name: without_paths(connection, name, source) for name, source in sources.items()}
        if pictures:
            if PICTURES in map(str.lower, sources):
                raise UserError(
                    f"Your own {PICTURES} and the pictures need one file name. Leave yours out with --only."
                )
            sources[PICTURES] = f"(SELECT input_key AS image_key, jpeg FROM {STORE}.previews)"
        outputs = {name: target / f"{file_stem(name)}.parquet" for name in sources}
        for path in outputs.values():
            if path.is_dir():
                raise UserError(f"{path} is a folder, and is never replaced. Export to another place.")
            if os.path.lexists(path) and not overwrite:
                raise UserError(f"{path} is there already. Name another folder, or add --overwrite.")
        # Files are moved into place only when all are whole, so that a folder never mixes two states of the index.
        drafts.mkdir(parents=True)
        try:
            limit_memory(connection)
            connection.execute(f"SET threads = {min(os.cpu_count() or 1, 4)}")
            rows = {}
            for name, source in sources.items():
                group = PICTURES_IN_A_GROUP if pictures and name == PICTURES else ROWS_IN_A_GROUP
                rows[outputs[name]] = write_table(connection, source, drafts / outputs[name].name, group)
            for path in rows:
                (drafts / path.name).replace(path)
        finally:
            shutil.rmtree(drafts)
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


def without_paths(connection: Connection, name: str, source: str) -> str:
    """SQL for a view with each path cut to its last part. Models that would then share a name are numbered."""
    is_built_in = scalar(connection, f"SELECT 1 FROM {STORE}.installed WHERE kind = 'VIEW' AND name = ?", [name])
    if is_built_in and "file_name" in connection.sql(f"FROM {source}").columns:
        return without_homes(connection, source)
    if not is_built_in or name not in PATH_COLUMNS:
        return source
    if PATH_COLUMNS[name] == "location":
        return f"(SELECT * REPLACE (parse_filename(location) AS location) FROM {source})"
    short_names = f"""
        SELECT map(list(name), list(short || if(place = 1, '', '-' || place))) FROM (
            SELECT
                name, if(regexp_matches(name, '^([A-Za-z]:)?[/\\\\]'), parse_filename(name), name) AS short,
                row_number() OVER (PARTITION BY short ORDER BY name <> short, model_id) AS place
            FROM {STORE}.language_models
        )"""
    return f"(SELECT * REPLACE (({short_names})[model] AS model) FROM {source})"


def without_homes(connection: Connection, source: str) -> str:
    """A list of files from far apart has its names start above the user's home folder, so those are paths too."""
    homes = [str(folder) for folder in Path.home().parents]
    wide = f"SELECT dataset_id FROM {STORE}.datasets WHERE root IN ({', '.join(map(literal, {*homes, *ABOVE_HOMES}))})"
    if not scalar(connection, wide):
        return source
    paths = f"""
        SELECT file_name FROM {STORE}.image_details WHERE dataset_id IN ({wide})
        UNION SELECT file_name FROM {STORE}.skipped JOIN {STORE}.scans USING (scan_id) WHERE dataset_id IN ({wide})"""
    short = f"if(file_name IN ({paths}), parse_filename(file_name), file_name)"
    return f"(SELECT * REPLACE ({short} AS file_name) FROM {source})"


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
