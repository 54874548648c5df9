"""Files that hold many pictures: a zip, a tar such as a WebDataset shard, or a Hugging Face dataset's Parquet."""

import os
from contextlib import suppress
from functools import lru_cache
from pathlib import Path, PurePosixPath
from threading import Lock
from typing import Any, Protocol

MAX_FILE_BYTES = 2_000_000_000
UTF_8_NAME = 0x800
GROUPS_KEPT = 3


class Unreadable(Exception):
    """Why a file is no use as a picture, or as an archive of them."""


class Archive(Protocol):
    """Threads may share one. `stamps` gives each name a text that starts with its size and changes when it may have."""

    stamps: dict[str, str]

    def read(self, name: str) -> bytes: ...


def check_size(size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise Unreadable(f"the file is larger than the limit of {MAX_FILE_BYTES:,} bytes")


def stamp_of(path: str | Path) -> str:
    """The change time catches an edit that kept the size and put the modification time back."""
    try:
        status = os.stat(path)  # noqa: PTH116 (making a Path for each of a million files is most of the time)
    except OSError:
        return ""
    return f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"


class Zip:
    def __init__(self, path: Path) -> None:
        from zipfile import BadZipFile, ZipFile

        try:
            self.file = ZipFile(path)
        except BadZipFile:
            raise Unreadable("is not a whole zip file. If it was a download, fetch it again") from None
        self.turn = Lock()  # In some Pythons, threads that share a ZipFile move each other's place (cpython 127847).
        self.members, self.stamps = {}, {}
        for member in self.file.infolist():
            name = member.filename
            # `zip -r` and a Mac write UTF-8 names without marking them, which zipfile takes for an old DOS code page.
            if not member.flag_bits & UTF_8_NAME:
                with suppress(UnicodeError):
                    name = name.encode("cp437").decode()
            self.members[name] = self.members[member.filename] = member  # An older index may have either.
            if not member.is_dir():
                self.stamps[name] = f"{member.file_size}:{member.CRC}:{member.date_time}".replace(" ", "")

    def read(self, name: str) -> bytes:
        member = self.members[name]
        check_size(member.file_size)
        try:
            with self.turn:
                return self.file.read(member.filename)
        except Exception as error:  # Each of zip's compression methods fails in its own way.
            raise Unreadable(f"the zip is damaged or locked here: {error}") from error


class Tar:
    def __init__(self, path: Path) -> None:
        import tarfile

        try:
            with tarfile.open(path, "r:") as file:
                members = {str(PurePosixPath(member.name)): member for member in file if member.isfile()}
        except tarfile.TarError:
            raise Unreadable("is not a whole, uncompressed tar file. Fetch it again, or decompress it") from None
        self.path, stamp = path, stamp_of(path)
        self.places = {name: (member.offset_data, member.size) for name, member in members.items()}
        self.stamps = {name: f"{member.size}:{stamp}" for name, member in members.items()}

    def read(self, name: str) -> bytes:
        offset, size = self.places[name]
        check_size(size)
        with self.path.open("rb") as file:
            file.seek(offset)
            return file.read(size)


class Parquet:
    """A picture's name is its row's number, and then the name of its file if the row has that."""

    def __init__(self, path: Path) -> None:
        import pyarrow as pa
        import pyarrow.parquet as pq

        try:
            self.file = pq.ParquetFile(path)
            self.column, has_paths = picture_column(self.file.schema_arrow)
            rows = self.file.metadata.num_rows
            paths = self.file.read([f"{self.column}.path"]).flatten()[0].to_pylist() if has_paths else [None] * rows
        except pa.ArrowException:
            raise Unreadable("is not a whole Parquet file. If it was a download, fetch it again") from None
        names = [f"{row:07}/{PurePosixPath(name).name}" if name else f"{row:07}" for row, name in enumerate(paths)]
        groups = (self.file.metadata.row_group(group).num_rows for group in range(self.file.num_row_groups))
        places = ((group, row) for group, size in enumerate(groups) for row in range(size))
        self.places = dict(zip(names, places, strict=True))
        self.stamps = dict.fromkeys(names, f"0:{stamp_of(path)}")
        self.turn, self.group = Lock(), lru_cache(GROUPS_KEPT)(self.read_group)

    def read_group(self, group: int) -> Any:
        if self.file.metadata.row_group(group).total_byte_size > MAX_FILE_BYTES:
            raise Unreadable(f"its group of rows is past the limit of {MAX_FILE_BYTES:,} bytes; save smaller groups")
        table = self.file.read_row_group(group, [self.column], use_threads=False).flatten()
        return table[f"{self.column}.bytes" if table.column_names != [self.column] else self.column]

    def read(self, name: str) -> bytes:
        group, row = self.places[name]
        with self.turn:
            contents: bytes | None = self.group(group)[row].as_py()
        if contents is None:
            raise Unreadable(
                "its row has no picture's bytes; if it has only a path, scan the folder that the path is in"
            )
        return contents


def picture_column(schema: Any) -> tuple[str, bool]:
    """The column's name, and whether it has paths beside its bytes."""
    found = {}
    for column in schema:
        parts = [part.name for part in column.type] if str(column.type).startswith("struct") else []
        if "bytes" in parts or str(column.type) in ("binary", "large_binary"):
            found[column.name] = "path" in parts
    names = [name for name in found if name.lower() in ("image", "img")] or list(found)
    if len(names) != 1:
        which = f"several columns of pictures ({', '.join(names)})" if names else "no column of pictures"
        raise Unreadable(f"has {which}. Call the one to scan image")
    return names[0], found[names[0]]


ARCHIVES: dict[str, type[Zip | Tar | Parquet]] = {".zip": Zip, ".tar": Tar, ".parquet": Parquet}
SHARDS = (".tar", ".parquet")  # A folder that has no pictures of its own is a dataset of these.


def open_archive(path: Path) -> Archive:
    return ARCHIVES.get(path.suffix.lower(), Zip)(path)


def shard_and_name(root: Path, file_name: str) -> tuple[Path, str] | None:
    """The archive that holds a dataset's file, and its name there. None for a file of its own."""
    if root.is_file():
        return root, file_name
    parts = file_name.split("/")
    for count, part in enumerate(parts[:-1], 1):
        if part.lower().endswith(SHARDS) and (shard := root.joinpath(*parts[:count])).is_file():
            return shard, "/".join(parts[count:])
    return None
