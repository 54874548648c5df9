"""What every reader of labels produces, whatever the format."""

import pickle
import re
import unicodedata
import weakref
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryFile
from typing import NamedTuple

Box = tuple[float, float, float, float]  # left, top, width, height
Size = tuple[float, float]  # width, height
INVISIBLE = re.compile("[\x00-\x1f\x7f-\x9f\u200b\u200e\u200f\ufeff]")


@dataclass(frozen=True)
class LabelOptions:
    """How to read labels whose layout is ambiguous. Each is the option of `actdb ingest labels` with that name."""

    file_column: str | None = None
    label_column: str | None = None
    label_separator: str | None = None
    class_depth: int | None = None


class Runs(NamedTuple):
    """A mask as the places where it starts and stops, counting down each column of its own picture in turn."""

    width: int
    height: int
    edges: bytes  # int32


class Shape(NamedTuple):
    """One annotation, in the label file's own pixels."""

    category: str
    box: Box | None = None
    polygons: list[list[float]] | None = None
    runs: Runs | None = None
    is_crowd: bool = False


@dataclass(slots=True)
class Entry:
    """What a source says of one picture."""

    source_id: str | None = None
    size: Size | None = None  # The picture's size as the source has it, if it says.
    in_fractions: bool = False  # Whether places are fractions of the picture instead of pixels.
    checked: tuple[str, ...] | None = None  # The categories looked for besides those found; None for all.
    partial: tuple[str, ...] = ()  # Categories of which not every instance is marked.
    unplaced: tuple[str, ...] = ()  # Categories said to be there, with no word of where.
    offsets: list[int] = field(default_factory=list)


class Spool:
    """Shapes wait in a nameless file until the pictures' sizes are known, as there may be millions."""

    def __init__(self, folder: Path) -> None:
        self.file = TemporaryFile(dir=folder)  # noqa: SIM115
        self.length = 0
        weakref.finalize(self, self.file.close)

    def add(self, entry: Entry, shape: Shape) -> None:
        entry.offsets.append(self.length)
        self.length += self.file.write(pickle.dumps(tuple(shape)))

    def shapes(self, entry: Entry) -> Iterator[Shape]:
        for offset in entry.offsets:
            self.file.seek(offset)
            yield Shape(*pickle.load(self.file))


@dataclass
class Reading:
    format: str
    categories: dict[str, str | None]  # To their supercategories.
    entries: dict[str, Entry]  # By the dataset's own file names.
    listed: int  # How many pictures the source speaks of, in the dataset or not.
    inputs: list[Path]
    notes: list[str] = field(default_factory=list)
    renames: dict[str, str] = field(default_factory=dict)  # Categories that are stored under another name.


def category_name(text: object) -> str:
    """Without invisible marks or outer or doubled spaces, and with accents composed as a keyboard types them."""
    return unicodedata.normalize("NFC", " ".join(INVISIBLE.sub(" ", str(text)).split()))
