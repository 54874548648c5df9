"""Pascal VOC: an XML file of boxes for each picture."""

import os
from pathlib import Path
from xml.etree import ElementTree

from actdb.errors import UserError
from actdb.ingest.labels.coco import numbers
from actdb.ingest.labels.matching import Matcher
from actdb.ingest.labels.records import Entry, Reading, Shape, Spool, category_name
from actdb.ingest.labels.stamps import files_under

PICTURE_FOLDERS = {"Annotations": "JPEGImages", "annotations": "images"}


def read_voc(path: Path, matcher: Matcher, spool: Spool) -> Reading:
    """A file is for the picture that it is named after, since the name inside it is often an older one."""
    folder, paths = (path, list(files_under(path, ".xml"))) if path.is_dir() else (path.parent, [path])
    files = {os.path.relpath(file, folder).replace(os.sep, "/")[: -len(".xml")]: file for file in paths}
    found = matcher.match_without_suffix(files)
    beside = {"/".join(PICTURE_FOLDERS.get(part, part) for part in name.split("/")): name for name in files}
    found = found or {beside[name]: picture for name, picture in matcher.match_without_suffix(beside).items()}
    if not found:
        raise UserError(
            f"no .xml file there is named after a picture in {matcher.root}, such as {matcher.file_names[0]!r}."
        )
    reading = Reading("Pascal VOC", {}, {}, len(files), [path])
    for name, file_name in found.items():
        if file_name in reading.entries:
            raise UserError(f"{files[name]} is not the only XML file for the picture {file_name!r}. Keep one.")
        try:
            annotation = ElementTree.parse(files[name]).getroot()
            if annotation.tag != "annotation":
                raise ValueError("it is not a Pascal VOC annotation")
            width, height = numbers([annotation.findtext(f"size/{side}") or 0 for side in ("width", "height")])
            entry = reading.entries[file_name] = Entry(size=(width, height) if min(width, height) >= 1 else None)
            for shape in map(shape_of, annotation.findall("object")):
                reading.categories[shape.category] = None
                spool.add(entry, shape)
        except (ElementTree.ParseError, ValueError, LookupError) as error:
            raise UserError(f"{files[name]} cannot be read: {error}.") from None
    return reading


def shape_of(item: ElementTree.Element) -> Shape:
    """VOC counts pixels from 1, and a box includes both its corners. Some tools write 0 for the first pixel."""
    if not (name := category_name(item.findtext("name") or "")):
        raise ValueError("an object has no name")
    if item.find("bndbox") is None:
        return Shape(name)
    x, y, x2, y2 = numbers([item.findtext(f"bndbox/{edge}") for edge in ("xmin", "ymin", "xmax", "ymax")])
    left, top = max(min(x, x2) - 1, 0), max(min(y, y2) - 1, 0)
    return Shape(name, (left, top, max(x, x2) - left, max(y, y2) - top))
