"""COCO's JSON as its many exporters write it, and LVIS. Read as a stream, once for each of its three lists."""

import re
from cmath import rect
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from math import isfinite, radians
from pathlib import Path
from typing import Any, TextIO

import ijson

from actdb.errors import UserError
from actdb.ingest.labels.masks import read_runs
from actdb.ingest.labels.matching import Matcher
from actdb.ingest.labels.records import Box, Entry, Reading, Shape, Size, Spool, category_name
from actdb.messages import counted

Record = dict[str, Any]
NOT_A_NUMBER = re.compile(r"((?:^|[:,[])\s*)(?:NaN|-?Infinity)(?=\s*[,\]}])")
FLAGS = {"0": False, "false": False, "none": False, "": False, "1": True, "true": True}


def read_coco(path: Path, matcher: Matcher, spool: Spool) -> Reading:
    reader = CocoReader(path, spool)
    if not reader.each("categories", reader.add_category):
        raise UserError(what_it_is(path))
    if not reader.each("images", reader.add_image):
        raise UserError('it has no "images" list, which gives each image_id its file name.')
    entries = reader.choose(matcher)
    if not reader.each("annotations", reader.add_annotation):
        raise UserError('it has no "annotations", so nothing says what is in its pictures.')
    notes = []
    if reader.strays:
        notes.append(f"Passed over {counted(reader.strays, 'annotation')} whose image_id the file does not list.")
    is_lvis = any(entry.checked is not None for entry in entries.values())
    return Reading("LVIS" if is_lvis else "COCO", reader.groups, entries, len(reader.file_names), [path], notes)


class CocoReader:
    def __init__(self, path: Path, spool: Spool) -> None:
        self.path = path
        self.spool = spool
        self.names: dict[str, str] = {}
        self.groups: dict[str, str | None] = {}
        self.file_names: dict[str, str] = {}
        self.url_names: dict[str, str] = {}
        self.entries: dict[str, Entry] = {}
        self.strays = 0

    def each(self, section: str, add: Callable[[Record], None]) -> int:
        count = 0
        for count, record in enumerate(items(self.path, f"{section}.item"), 1):
            try:
                if not isinstance(record, dict):
                    raise ValueError("it is not an object in braces")
                add(record)
            except KeyError as error:
                raise UserError(f'item {count} of "{section}" has no {error}.') from None
            except (ValueError, TypeError, OverflowError) as error:
                raise UserError(f'item {count} of "{section}" cannot be read: {error!s:.200}.') from None
        return count

    def add_category(self, record: Record) -> None:
        name = category_name("" if record["name"] is None else record["name"])
        if not name:
            raise ValueError("its name is empty")
        if self.names.setdefault(id_of(record["id"]), name) != name:
            raise ValueError(f"another category has the id {record['id']}")
        group = category_name(record.get("supercategory") or "")
        self.groups[name] = None if group.lower() in ("", "none") else group

    def add_image(self, record: Record) -> None:
        image_id = id_of(record["id"])
        url_name = str(record.get("coco_url") or "").rpartition("/")[2]  # LVIS's file names are absent or outdated.
        name = str(record.get("file_name") or url_name)
        if not name:
            raise KeyError("file_name")
        if self.file_names.setdefault(image_id, name) != name:
            raise ValueError(f"{self.file_names[image_id]!r} has the same id, {image_id}")
        if url_name and url_name != name:
            self.url_names[name] = url_name
        entry = self.entries[image_id] = Entry(image_id, size_of(record))
        if "neg_category_ids" in record:
            entry.checked = tuple(map(self.category, record["neg_category_ids"] or ()))
            entry.partial = tuple(map(self.category, record.get("not_exhaustive_category_ids") or ()))

    def choose(self, matcher: Matcher) -> dict[str, Entry]:
        """Keep the entries of the dataset's pictures, and return them by file name."""
        found = matcher.match(self.file_names.values(), self.url_names)
        pictures = {image_id: found[name] for image_id, name in self.file_names.items() if name in found}
        (commonest, times), *_ = Counter(pictures.values()).most_common(1)
        if times > 1:
            ids = ", ".join([image_id for image_id, name in pictures.items() if name == commonest][:3])
            raise UserError(f"several of its images (ids {ids}) could be the picture {commonest!r}. Keep one of them.")
        self.entries = {image_id: self.entries[image_id] for image_id in pictures}
        return {name: self.entries[image_id] for image_id, name in pictures.items()}

    def add_annotation(self, record: Record) -> None:
        if "category_id" not in record and (kind := other_kind(record)):
            raise UserError(kind)
        image_id, category = id_of(record["image_id"]), self.category(record["category_id"])
        entry = self.entries.get(image_id)
        if entry is None:
            self.strays += image_id not in self.file_names
            return
        outline = record.get("segmentation")
        runs = read_runs(outline) if outline and isinstance(outline, dict) else None
        polygons = polygons_of(outline) if outline and not runs else None
        crowd = FLAGS.get(id_of(record.get("iscrowd") or 0).lower())
        if crowd is None:
            raise ValueError(f"iscrowd is 0 or 1, not {record['iscrowd']!r}")
        box, attributes = box_of(record.get("bbox")), record.get("attributes")
        [degrees] = numbers([attributes.get("rotation") or 0]) if isinstance(attributes, dict) else [0]
        if box and degrees % 180:  # CVAT gives the box as it was before it was turned.
            corners = turned(box, degrees)
            left, top = min(corners[::2]), min(corners[1::2])
            box = left, top, round(max(corners[::2]) - left, 6), round(max(corners[1::2]) - top, 6)
            polygons = polygons or (None if runs else [corners])
        self.spool.add(entry, Shape(category, box, polygons, runs, crowd))

    def category(self, given: Any) -> str:
        name = self.names.get(id_of(given))
        if name is None:
            raise ValueError(f'the category id {given!r} is not in "categories"')
        return name


def items(path: Path, prefix: str) -> Iterator[Any]:
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            yield from ijson.items(ijson.from_iter(strict_json(file)), prefix, use_float=True)
    except ijson.JSONError as error:
        told = error.args[0].decode(errors="replace") if isinstance(error.args[0], bytes) else str(error)
        reason, near, *_ = (*map(str.strip, told.split("\n")), "")
        where = f", near {near!r}" if near else ""
        raise UserError(f"it is not whole, valid JSON ({reason.rstrip('.')}{where}). Export it again.") from None


def strict_json(file: TextIO) -> Iterator[bytes]:
    """With null for the NaN and Infinity that Python writes. Each piece ends after a comma, so none is cut in two."""
    rest = ""
    while piece := file.read(65536):
        whole, comma, rest = (rest + piece).rpartition(",") if "," in piece else (rest + piece, "", "")
        yield without_nan(whole + comma)
    yield without_nan(rest)


def without_nan(text: str) -> bytes:
    return (NOT_A_NUMBER.sub(r"\1null", text) if "NaN" in text or "Infinity" in text else text).encode()


def what_it_is(path: Path) -> str:
    """Why a JSON file with no categories is of no use."""
    first = next(items(path, "annotations.item"), None) or next(items(path, "item"), None)
    return (isinstance(first, dict) and other_kind(first)) or (
        'it has no "categories" list. A COCO file has "images", "annotations" and "categories".'
    )


def other_kind(record: Record) -> str | None:
    if "caption" in record:
        return (
            "it holds COCO captions, which name no categories. Use the instances file, such as instances_val2017.json."
        )
    if "segments_info" in record:
        return "it holds COCO panoptic labels, whose masks are in PNG files. Use the instances file."
    if "score" in record and "image_id" in record:
        return 'it holds a model\'s COCO results, with no file or category names. Add "images" and "categories".'
    if "data" in record and "annotations" in record:
        return "it is Label Studio's own JSON. Export the project as COCO."
    return None


def id_of(given: Any) -> str:
    """One file may write the same id as 7, 7.0 and "7"."""
    if given is None or isinstance(given, list | dict):
        raise ValueError(f"{given!r:.60} is not an id")
    return str(int(given)) if isinstance(given, float) and given.is_integer() else str(given).strip()


def size_of(record: Record) -> Size | None:
    width, height = numbers([record.get("width") or 0, record.get("height") or 0])
    return (width, height) if width >= 1 and height >= 1 else None


def box_of(given: Any) -> Box | None:
    if not given or (isinstance(given, list) and None in given):
        return None
    if not isinstance(given, list) or len(given) != 4:
        raise ValueError(f"bbox is four numbers, not {given!r:.60}")
    x, y, width, height = numbers(given)
    if not width and not height:
        return None
    return min(x, x + width), min(y, y + height), abs(width), abs(height)  # A box drawn backwards.


def turned(box: Box, degrees: float) -> list[float]:
    """The x and y of each corner, once the box is turned clockwise about its centre."""
    x, y, width, height = box
    centre, turn = complex(x + width / 2, y + height / 2), rect(1, radians(degrees))
    corners = (centre + turn * complex(a * width, b * height) / 2 for a, b in ((-1, -1), (1, -1), (1, 1), (-1, 1)))
    return [round(part, 6) for corner in corners for part in (corner.real, corner.imag)]


def polygons_of(given: Any) -> list[list[float]]:
    if not isinstance(given, list):
        raise ValueError("its segmentation is neither polygons nor runs")
    polygons = given if isinstance(given[0], list) else [given]
    if all(len(polygon) == 2 for polygon in polygons):  # One polygon, as a list of points.
        polygons = [[value for point in polygons for value in point]]
    if any(len(polygon) % 2 for polygon in polygons):
        raise ValueError("a polygon has an x without a y")
    return [numbers(polygon) for polygon in polygons if len(polygon) >= 6 and None not in polygon]


def numbers(given: list[Any]) -> list[float]:
    with suppress(ValueError, TypeError):
        values = list(map(float, given))
        if isfinite(sum(values)) and max(map(abs, values)) < 1e9:
            return values
    raise ValueError(f"{given!r:.60} are not all numbers of pixels")
