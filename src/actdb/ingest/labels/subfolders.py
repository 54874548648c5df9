"""A class for each subfolder, from the pictures' own names."""

from collections.abc import Sequence

from actdb.errors import UserError
from actdb.ingest.labels.matching import SPLIT
from actdb.ingest.labels.records import Entry, Reading, category_name

CONTAINERS = {"images", "jpegimages", "imgs", "photos", "pictures", "data"}

SUBFOLDERS = "subfolders"


def read_subfolders(file_names: Sequence[str]) -> Reading:
    """The class is a picture's first folder, after any that all share and any split into train, val and test."""
    folders = {name: name.split("/")[:-1] for name in file_names if "/" in name}
    depth = 0
    while True:
        level = {parts[depth] for parts in folders.values() if len(parts) > depth}
        is_split = all(SPLIT.fullmatch(folder) for folder in level)
        deeper = [len(parts) > depth + 1 for parts in folders.values()]
        if not any(deeper) or not (is_split or len(level) == 1):
            break
        depth += 1
    classes = {
        name: category_name(parts[depth])
        for name, parts in folders.items()
        if len(parts) > depth and parts[depth].strip()
    }
    if not classes:
        raise UserError("its pictures are not in subfolders, so there are no classes. Name a label file instead.")
    if is_split or all(folder.lower() in CONTAINERS for folder in level):
        raise UserError(
            f"the folders that hold its pictures ({', '.join(sorted(level)[:4])}) are not classes. "
            "Name a label file instead, such as a COCO .json or a YOLO data.yaml."
        )
    entries = {name: Entry(unplaced=(category,)) for name, category in classes.items()}
    return Reading(SUBFOLDERS, dict.fromkeys(sorted(set(classes.values()))), entries, len(entries), [])
