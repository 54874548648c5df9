"""Telling what kind of labels a path holds, and reading them."""

import hashlib
import re
import time
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

from actdb.errors import UserError, require_extra
from actdb.index.connection import Connection
from actdb.index.publish.labels import current_sources, images_stamp
from actdb.ingest.labels.matching import Matcher
from actdb.ingest.labels.records import LabelOptions, Reading, Spool
from actdb.ingest.labels.shards import PARQUET, WEBDATASET, read_shards, shards_of
from actdb.ingest.labels.stamps import contents_sha256, files_in, stamp_of
from actdb.ingest.labels.subfolders import SUBFOLDERS, read_subfolders
from actdb.ingest.labels.synsets import synset_names
from actdb.ingest.labels.table import TABLE, read_table
from actdb.messages import byte_size, say

MOST_CATEGORIES = 100_000
VOC_START = re.compile(rb"<annotation[ >]")
SLOW_BYTES = 50_000_000
KINDS = (
    "Name a COCO or LVIS .json, a .csv or .jsonl, a YOLO data.yaml, a folder of Pascal VOC files, or the pictures "
    "themselves if they are in Parquet, in tars or in a subfolder for each class."
)
METADATA_FILES = ("metadata.jsonl", "metadata.csv")  # Hugging Face's, beside the pictures of each split.
FORMATS_TAKING = {
    "file_column": (TABLE,),
    "label_column": (TABLE, PARQUET, WEBDATASET),
    "label_separator": (TABLE, PARQUET, WEBDATASET),
    "class_depth": (SUBFOLDERS,),
}


@dataclass
class Labels:
    """A source that has been read, checked and matched to a dataset's file names."""

    location: Path
    reading: Reading
    spool: Spool
    stamp: str | None  # None if the files changed while they were read.
    sha256: str
    matcher: Matcher
    index: Path
    options: LabelOptions

    def for_all(self, file_names: Sequence[str]) -> Labels:
        """A scan knows only the files that it found, but pictures whose files are missing must keep their labels."""
        if set(file_names) <= set(self.matcher.file_names):
            return self
        return read_labels(self.location, file_names, self.matcher.root, self.index, self.options)


def read_labels(
    path: Path, file_names: Sequence[str], root: Path, index: Path, options: LabelOptions | None = None
) -> Labels:
    """Any fault shows here, before a model runs. `file_names` are relative to the folder or zip `root`."""
    require_extra("ingest", "ijson", "yaml", "pycocotools")
    location = path.expanduser().resolve()
    if not location.exists():
        raise UserError(f"There are no labels at {path}. {KINDS}")
    if not file_names:
        raise UserError(f"There are no pictures in {root} to label.")
    matcher, spool, options = Matcher(file_names, root.resolve()), Spool(index.parent), options or LabelOptions()
    started = time.time_ns()
    try:
        reading = read_own(matcher, spool, options) if location == matcher.root else None
        reading = reading or (read_folder if location.is_dir() else read_file)(location, matcher, spool, options)
        for name, value in vars(options).items():
            if value is not None and reading.format not in FORMATS_TAKING[name]:
                raise UserError(f"they are read as {reading.format}, which takes no --{name.replace('_', '-')}.")
        if len(reading.categories) > MOST_CATEGORIES:
            raise UserError(f"it has {len(reading.categories):,} categories, and the limit is {MOST_CATEGORIES:,}.")
    except UserError as error:
        raise UserError(f"Cannot use {path} as labels: {error}") from None
    except UnicodeError:
        raise UserError(f"Cannot use {path} as labels: it is not UTF-8 text. Save it as UTF-8.") from None
    reading.renames = synset_names(reading.categories)
    reading.notes += [
        f"ImageNet's ids were given names, such as {name!r}." for name in list(reading.renames.values())[:1]
    ]
    reading.notes += matcher.notes + lookalikes(reading.categories)
    # Shards are mostly pictures, so hashing them would take as long as reading those.
    is_in_shards = reading.format in (PARQUET, WEBDATASET)
    stamp = stamp_of(reading.inputs, options)
    labelled = [[name, entry.unplaced] for name, entry in reading.entries.items()] if is_in_shards else None
    sha256 = hashlib.sha256(ascii(labelled).encode()).hexdigest() if labelled else contents_sha256(reading.inputs)
    changed = any(started < file.stat().st_ctime_ns <= time.time_ns() for file in files_in(reading.inputs))
    return Labels(location, reading, spool, None if changed else stamp, sha256, matcher, index, options)


def lookalikes(categories: Iterable[str]) -> list[str]:
    """A note if two categories differ only as a slip of the hand would make them. They may be meant: C and C++."""
    first_spelling: dict[str, str] = {}
    for name in categories:
        letters = re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", name).casefold())
        other = first_spelling.setdefault(letters or name, name)
        if other.lower() != name.lower():
            return [
                f"{other!r} and {name!r} are separate categories. If they are one, spell them alike and load again."
            ]
    return []


def read_own(matcher: Matcher, spool: Spool, options: LabelOptions) -> Reading | None:
    """The labels that a dataset carries with its pictures, in its shards or in tables beside them."""
    if options.class_depth is not None:
        return None
    if shards := shards_of(matcher):
        return read_shards(shards, options)
    splits = ["", *sorted({name.partition("/")[0] + "/" for name in matcher.file_names if "/" in name})]
    tables = {
        split: path for split in splits for name in METADATA_FILES if (path := matcher.root / split / name).is_file()
    }
    whole = Reading(TABLE, {}, {}, 0, list(tables.values()))
    for split, table in tables.items():
        names = [name.removeprefix(split) for name in matcher.file_names if name.startswith(split)]
        one = read_table(table, Matcher(names, table.parent), spool, options)
        whole.categories |= one.categories
        whole.entries |= {split + name: entry for name, entry in one.entries.items()}
        whole.listed, whole.notes = whole.listed + one.listed, list(dict.fromkeys(whole.notes + one.notes))
    return whole if tables else None


def read_file(path: Path, matcher: Matcher, spool: Spool, options: LabelOptions) -> Reading:
    from actdb.ingest.labels.coco import read_coco
    from actdb.ingest.labels.voc import read_voc
    from actdb.ingest.labels.yolo import NAME_LISTS, read_yolo

    if path == matcher.root:
        return read_subfolders(matcher.file_names, options.class_depth)
    if not path.is_file():
        raise UserError("it is not an ordinary file, and labels are read more than once. Save them to one.")
    suffix, start = path.suffix.lower(), beginning(path)
    if not start.strip():
        raise UserError("it is empty.")
    if suffix in (".xlsx", ".xls", ".ods", ".numbers"):
        raise UserError("it is a spreadsheet's own file. Save it as CSV in UTF-8.")
    if start.startswith((b"PK\x03\x04", b"\x1f\x8b")):
        raise UserError("it is an archive. Unpack it, and name the label file inside.")
    if suffix == ".xml":
        if not VOC_START.search(start):
            raise UserError(f"it is XML, but not Pascal VOC. {KINDS}")
        return read_voc(path, matcher, spool)
    if suffix in (".yaml", ".yml") or path.name.lower() in NAME_LISTS:
        return read_yolo(path, None, matcher, spool)
    if suffix in (".csv", ".tsv", ".txt", ".jsonl"):
        return read_table(path, matcher, spool, options)
    if suffix == ".json":
        if path.stat().st_size > SLOW_BYTES:
            say(f"Reading {path.name} ({byte_size(path.stat().st_size)}).")
        return read_coco(path, matcher, spool)
    raise UserError(f"its name does not say what kind it is. {KINDS}")


def read_folder(folder: Path, matcher: Matcher, spool: Spool, options: LabelOptions) -> Reading:
    from actdb.ingest.labels.voc import read_voc
    from actdb.ingest.labels.yolo import label_files, names_file_in, read_yolo

    nearby = [folder] if folder == matcher.root else [folder, *folder.parents[:2]]  # As above train/labels/.
    has_text = bool(matcher.match_without_suffix(label_files(folder)))
    names_file = next(filter(None, map(names_file_in, nearby if has_text else [folder])), None)
    if names_file and (has_text or folder != matcher.root):
        return read_yolo(names_file, folder, matcher, spool)
    if holds_voc(folder) and options.class_depth is None:
        return read_voc(folder, matcher, spool)
    if folder == matcher.root and not (has_text and (folder / "labels").is_dir()):
        try:
            return read_subfolders(matcher.file_names, options.class_depth)
        except UserError:
            if not has_text:
                raise
    if has_text:
        raise UserError("it holds YOLO text files but not the classes' names. Add its data.yaml or classes.txt.")
    if inside := next(chain(folder.glob("*.json"), folder.glob("*.csv")), None):
        raise UserError(f"it is a folder. Name the file in it, such as {inside}.")
    raise UserError(f"it holds no labels for the pictures in {matcher.root}. {KINDS}")


def holds_voc(folder: Path) -> bool:
    first = next(chain(folder.glob("*.xml"), folder.glob("*/*.xml")), None)
    return first is not None and bool(VOC_START.search(beginning(first)))


def beginning(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(4096)


def labels_are_current(
    connection: Connection, dataset_id: int, path: Path, options: LabelOptions | None = None, source: str | None = None
) -> bool:
    """Whether these labels were loaded, and neither they nor the dataset's images have changed since."""
    location = str(path.expanduser().resolve())
    return any(
        loaded["location"] == location
        and source in (None, loaded["name"])
        and loaded["images_stamp"] == images_stamp(connection, dataset_id)
        and loaded["stamp"] == stamp_of(map(Path, loaded["inputs"]), options or LabelOptions())
        for loaded in current_sources(connection, dataset_id)
    )
