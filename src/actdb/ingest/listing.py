"""Finding the pictures in a folder, an archive or a list of files."""

import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from actdb.archives import ARCHIVES, SHARDS, Unreadable, open_archive, stamp_of
from actdb.errors import UserError
from actdb.files import read_text
from actdb.messages import counted
from actdb.pictures import SUFFIXES

MAX_PICTURES = 20_000_000
MAX_LIST_BYTES = 4_000_000_000
LIST_SUFFIXES = {".txt", ".lst", ".list"}

Pictures = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]


@dataclass
class Listing:
    """`stamps` maps each file name, relative to `root`, to a string that changes whenever the file may have."""

    name: str
    location: Path
    root: Path
    stamps: dict[str, str] = field(default_factory=dict)
    passed_over: Counter[str] = field(default_factory=Counter)

    def add(self, file_name: str, stamp: str, is_picture: bool = False) -> None:
        suffix = file_name[file_name.rfind(".") :].lower() if "." in file_name.rpartition("/")[2] else "no suffix"
        if suffix not in SUFFIXES and not is_picture:
            self.passed_over[suffix] += 1
        elif not file_name.isascii() and file_name != file_name.encode(errors="replace").decode():
            self.passed_over["name is not UTF-8"] += 1
        elif len(self.stamps) >= MAX_PICTURES:
            raise UserError(f"{self.location} has more than the limit of {MAX_PICTURES:,} pictures. Split it.")
        else:
            self.stamps[file_name] = stamp

    def passed_over_text(self) -> str:
        kinds = ", ".join(f"{count:,} {kind}" for kind, count in self.passed_over.most_common(8))
        return f"Passed over {counted(self.passed_over.total(), 'other file')} ({kinds})."


def list_pictures(pictures: Pictures) -> Listing:
    if not isinstance(pictures, str | os.PathLike):
        listing = list_files([Path(path) for path in pictures], None)
    else:
        path = Path(os.path.abspath(Path(pictures).expanduser()))  # noqa: PTH100 (a link keeps the name it was given)
        if path.is_dir():
            listing = list_folder(path)
        elif not path.exists():
            raise UserError(f"There is no folder, zip or list of pictures at {path}.")
        elif path.suffix.lower() in LIST_SUFFIXES:
            listing = list_files(read_list(path), path)
        elif path.suffix.lower() in ARCHIVES:
            listing = Listing(path.stem, path.resolve(), path.resolve())
            add_archive(listing, path)
        elif path.name.lower().endswith((".tar.gz", ".tgz", ".tar.xz", ".tar.bz2")):
            raise UserError(
                f"{path.name} is compressed, so its pictures cannot be read singly. Decompress it to a .tar."
            )
        elif path.suffix.lower() in SUFFIXES:
            listing = list_files([path], None)
        else:
            raise UserError(
                f"{path.name} is not a picture, a folder, a .zip, .tar or .parquet, or a .txt that lists pictures."
            )
    if not listing.stamps:
        passed_over = f" {listing.passed_over_text()}" if listing.passed_over else ""
        if ".arrow" in listing.passed_over:
            passed_over += " Save a Hugging Face dataset with to_parquet in place of save_to_disk."
        raise UserError(f"{listing.location} has no JPEG, PNG, WebP, AVIF, HEIC, TIFF, BMP or GIF file.{passed_over}")
    listing.stamps = dict(sorted(listing.stamps.items()))
    return listing


def is_hidden(name: str) -> bool:
    return name.startswith(".") or name == "__MACOSX"


def list_folder(folder: Path) -> Listing:
    def walk(path: str, prefix: str, above: frozenset[Path]) -> Iterator[tuple[str, str]]:
        real = Path(path).resolve()
        if real in above:  # A link back to a folder that holds it.
            return
        with os.scandir(path) as entries:
            for entry in entries:
                if is_hidden(entry.name):
                    continue
                if entry.is_dir():
                    yield from walk(entry.path, f"{prefix}{entry.name}/", above | {real})
                else:
                    yield prefix + entry.name, stamp_of(entry.path)

    listing = Listing(folder.name, folder.resolve(), folder.resolve())
    shards = []
    for file_name, stamp in walk(str(folder), "", frozenset()):
        listing.add(file_name, stamp)
        shards += [file_name] * file_name.lower().endswith(SHARDS)
    for shard in sorted(shards) if not listing.stamps else ():
        listing.passed_over -= Counter([Path(shard).suffix.lower()])
        add_archive(listing, folder / shard, f"{shard}/")
    return listing


def add_archive(listing: Listing, path: Path, prefix: str = "") -> None:
    try:
        archive = open_archive(path)
    except Unreadable as problem:
        raise UserError(f"{path} {problem}.") from None
    for name, stamp in archive.stamps.items():
        # In a WebDataset, 1.seg.png beside 1.jpg is that picture's mask.
        sample = re.fullmatch(r"((?:.*/)?[^./]+)\.[^/]+\.\w+", name) if path.suffix.lower() == ".tar" else None
        if sample and any(sample[1] + suffix in archive.stamps for suffix in SUFFIXES):
            listing.passed_over[name.removeprefix(sample[1])] += 1
        elif not any(map(is_hidden, name.split("/"))):
            listing.add(prefix + name, stamp, is_picture=path.suffix.lower() == ".parquet")


def read_list(path: Path) -> list[Path]:
    """One file a line, absolute or relative to the list."""
    lines = [line.strip() for line in read_text(path, MAX_LIST_BYTES).split("\n")]
    files = []
    for number, line in enumerate(lines, 1):
        if not line:
            continue
        spellings = (line, line.strip('"').replace("\\", "/"))  # The second is how Windows copies a path.
        found = next((path.parent / name for name in spellings if (path.parent / name).is_file()), None)
        if found:
            files.append(found)
        elif not line.startswith("#"):
            raise UserError(
                f"Line {number} of {path.name} names no file: {line!r}. Paths start from the list's folder."
            )
    return files


def list_files(files: list[Path], list_file: Path | None) -> Listing:
    """Names are relative to the list's folder where it holds them all, so that they last as the list grows."""
    if not files:
        raise UserError(f"{list_file or 'The list'} names no picture.")
    paths = [Path(os.path.abspath(file)) for file in files]  # noqa: PTH100
    root = Path(os.path.commonpath([path.parent for path in paths]))
    if list_file and root.is_relative_to(list_file.parent):
        root = list_file.parent
    listing = Listing(list_file.stem if list_file else root.name, (list_file or root).resolve(), root.resolve())
    for path in paths:
        listing.add(path.relative_to(root).as_posix(), stamp_of(path))
    return listing
