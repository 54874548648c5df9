"""A class for each subfolder, from the pictures' own names."""

from collections.abc import Sequence

from actdb.errors import UserError
from actdb.ingest.labels.matching import SPLIT
from actdb.ingest.labels.records import Entry, Reading, category_name

NEVER_CLASSES = {"images", "jpegimages", "imgs"}
CONTAINERS = {*NEVER_CLASSES, "photos", "pictures", "data"}

SUBFOLDERS = "subfolders"


def read_subfolders(file_names: Sequence[str], class_depth: int | None = None) -> Reading:
    """`class_depth` counts a picture's folders from 1."""
    folders = {name: name.split("/")[:-1] for name in file_names if "/" in name}
    if not folders:
        raise UserError("its pictures are not in subfolders, so there are no classes. Name a label file instead.")
    deepest = max(map(len, folders.values()))
    if class_depth is not None and not 1 <= class_depth <= deepest:
        raise UserError(f"--class-depth must be from 1 to {deepest} for these folders, not {class_depth}.")
    depth, containers = (class_depth - 1, set()) if class_depth else find_classes(list(folders.values()))
    classes = {
        name: category_name(parts[depth])
        for name, parts in folders.items()
        if len(parts) > depth and parts[depth].strip() and parts[depth] not in containers
    }
    notes = [
        f"A folder called {name!r} is no class. If it is, add --class-depth {depth + 1}." for name in sorted(containers)
    ]
    entries = {name: Entry(unplaced=(category,)) for name, category in classes.items()}
    return Reading(SUBFOLDERS, dict.fromkeys(sorted(set(classes.values()))), entries, len(entries), [], notes)


def find_classes(folders: list[list[str]]) -> tuple[int, set[str]]:
    """The depth of the first folder after any that all share and any split, and those there that only hold pictures."""
    depth = 0
    while True:
        level = {parts[depth] for parts in folders if len(parts) > depth}
        is_split = all(SPLIT.fullmatch(folder) for folder in level)
        below = {parts[depth + 1] for parts in folders if len(parts) > depth + 1}
        if not below or not (is_split or len(level) == 1):
            break
        depth += 1
    if is_split or all(folder.lower() in CONTAINERS for folder in level):
        raise UserError(
            f"the folders that hold its pictures ({', '.join(sorted(level)[:4])}) are not classes. Name a label file "
            "instead, such as a COCO .json or a YOLO data.yaml, or say which folder is the class with --class-depth."
        )
    # "photos" may be a class beside "drawings", unless other classes keep their own pictures in a folder so called.
    return depth, {
        name for name in level if name.lower() in NEVER_CLASSES or (name.lower() in CONTAINERS and name in below)
    }
