"""YOLO: a text file of boxes or polygons for each picture, and the classes' names in data.yaml or classes.txt."""

import os
import re
from collections.abc import Iterable, Iterator
from itertools import islice
from math import isfinite
from pathlib import Path

import yaml

from actdb.errors import UserError
from actdb.files import read_text
from actdb.ingest.labels.matching import Matcher
from actdb.ingest.labels.records import Entry, Reading, Shape, Spool, category_name
from actdb.ingest.labels.stamps import files_under

MOST_BYTES = 100_000_000
SAMPLED_LINES = 1000
COCO_POSE_COUNTS = (34, 51, 52)  # 17 points of two or three numbers, and perhaps a confidence.
NAME_LISTS = ("classes.txt", "obj.names", "classes.names", "_darknet.labels")
NOT_LABELS = re.compile(r"readme.*|licen[cs]e|notes|classes|(train|val|valid|test)\d*", re.IGNORECASE)


def names_file_in(folder: Path) -> Path | None:
    files = {path.name.lower(): path for path in sorted(folder.iterdir()) if not path.name.startswith(".")}
    settings = [path for name, path in files.items() if name.endswith((".yaml", ".yml"))]
    lists = [files[name] for name in NAME_LISTS if name in files]
    return files.get("data.yaml") or next(iter(settings if len(settings) == 1 else lists), None)


def label_files(folder: Path) -> dict[str, Path]:
    """By the name, less its suffix, of the picture that each is for: the last `labels` in its path becomes `images`."""
    found = {}
    for path in files_under(folder, ".txt"):
        name = os.path.relpath(path, folder).replace(os.sep, "/")[: -len(".txt")]
        if not NOT_LABELS.fullmatch(name):
            found[re.sub(r"^(.*/|)labels/", r"\1images/", name)] = path
    return found


def read_yolo(names_file: Path, folder: Path | None, matcher: Matcher, spool: Spool) -> Reading:
    """Without a folder, the text files are those under the names file's, or else where YOLO itself would look."""
    settings = read_settings(names_file)
    names = class_names(settings, names_file)
    beside_pictures = Path(re.sub(r"(.*/)images(/|$)", r"\1labels\2", matcher.root.as_posix()))
    own = [names_file.parent / base] if isinstance(base := settings.get("path"), str) else []
    places = [folder] if folder else [*own, names_file.parent, beside_pictures, matcher.root / "labels"]
    for place in places:
        files = label_files(place)
        if found := matcher.match_without_suffix(files):
            break
    else:
        raise UserError(
            f"no .txt file under {folder or names_file.parent} is named after a picture in {matcher.root}, "
            f"such as {matcher.file_names[0]!r}. Are these the right labels?"
        )
    entries: dict[str, Entry] = {}
    has_keypoints = "kpt_shape" in settings or (
        settings.get("task") != "segment" and are_poses(map(files.__getitem__, found))
    )
    for name, file_name in found.items():
        if file_name in entries:
            raise UserError(f"{files[name]} is not the only text file for the picture {file_name!r}. Keep one.")
        entries[file_name] = Entry(in_fractions=True)
        for shape in shapes_in(files[name], names, has_keypoints=has_keypoints):
            spool.add(entries[file_name], shape)
    notes = ["A picture with no .txt file is unlabelled. An empty one says that it holds nothing."]
    has_gaps = len(entries) < len(matcher.file_names)
    return Reading("YOLO", dict.fromkeys(names.values()), entries, len(files), [names_file, place], notes * has_gaps)


def read_settings(path: Path) -> dict[str, object]:
    text = read_text(path, MOST_BYTES)
    if path.suffix.lower() not in (".yaml", ".yml"):
        return {"names": text.rstrip().splitlines()}
    try:
        settings = yaml.load(text, yaml.BaseLoader)  # It makes only text, so a class called no or 007 keeps its name.
    except (yaml.YAMLError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        reason = getattr(error, "problem", None) or str(error).partition("\n")[0]
        raise UserError(
            f"{path.name} is not valid YAML{f' at line {mark.line + 1}' if mark else ''}: {reason}."
        ) from None
    return {key.strip().lower(): value for key, value in settings.items()} if isinstance(settings, dict) else {}


def class_names(settings: dict[str, object], path: Path) -> dict[int, str]:
    given = settings.get("names")
    if isinstance(given, list):
        given = {str(number): name for number, name in enumerate(given)}
    if not given or not isinstance(given, dict):
        raise UserError(f"{path.name} does not name the classes. A YOLO data.yaml has a line like `names: [cat, dog]`.")
    names = {}
    for number, name in given.items():
        if not number.strip().isdecimal() or not isinstance(name, str) or not category_name(name):
            raise UserError(f"class {number} in {path.name} needs a number and a name.")
        names[int(number)] = category_name(name)
    count = settings.get("nc")
    if isinstance(count, str) and count.isdecimal() and int(count) != len(names):
        raise UserError(f"{path.name} says nc: {count} but names {len(names)} classes. Make them agree.")
    return names


def lines_of(path: Path) -> Iterator[tuple[int, list[str]]]:
    for number, line in enumerate(read_text(path, MOST_BYTES).splitlines(), 1):
        if words := line.partition("#")[0].split():
            yield number, words


def are_poses(paths: Iterable[Path]) -> bool:
    """Whether the numbers after each box are keypoints, where no kpt_shape says. Their count never varies."""
    lines = list(islice((words[1:] for path in paths for _, words in lines_of(path)), SAMPLED_LINES))
    if len({len(words) for words in lines}) != 1 or len(lines[0]) < 7:
        return False
    try:
        rows = [list(map(float, words)) for words in lines]
    except ValueError:
        return False  # Reading the line says what is wrong with it.
    count = len(rows[0]) - 4
    if count % 3 == 0 and all(set(row[6::3]) <= {0, 1, 2} for row in rows):  # Each point says if it is visible.
        return True
    # Four corners are a turned box. Other outlines differ in length, unless there are very few.
    if count > 5 and (len(rows) >= 3 or count in COCO_POSE_COUNTS):
        raise UserError(
            f"every line has {count + 4} numbers, which could be a polygon, or a box and its keypoints. For keypoints, "
            "give a data.yaml with kpt_shape, such as `kpt_shape: [17, 3]`. For polygons, add `task: segment` to it."
        )
    return False


def shapes_in(path: Path, names: dict[int, str], *, has_keypoints: bool) -> Iterator[Shape]:
    for number, words in lines_of(path):
        try:
            yield shape_of(words[:5] if has_keypoints else without_track(words), names)
        except ValueError as error:
            raise UserError(f"line {number} of {path}: {error}.") from None


def without_track(words: list[str]) -> list[str]:
    """A tracker ends a line with a whole number: after a box and its confidence, or too large to be a place."""
    is_track = (
        len(words) > 5 and words[-1].isdecimal() and (int(words[-1]) > 1 or (len(words) == 7 and "." in words[-2]))
    )
    return words[:-1] if is_track else words


def shape_of(words: list[str], names: dict[int, str]) -> Shape:
    try:
        number, *values = map(float, words)
    except ValueError:
        values = []
    if len(values) < 4 or not isfinite(sum(values)):
        raise ValueError("it is not a class number followed by a box or a polygon")
    category = names.get(int(number)) if number.is_integer() else None
    if category is None:
        raise ValueError(f"class {words[0]} has no name; there are {len(names)}, numbered from {min(names)}")
    values = values[: len(values) // 2 * 2]  # An odd one at the end is a model's confidence.
    if min(values) < -1 or max(values) > 2:
        raise ValueError("places must be fractions of the picture's width and height, not pixels")
    if len(values) > 4:
        return Shape(category, polygons=[values])
    centre_x, centre_y, width, height = values
    return Shape(category, (centre_x - width / 2, centre_y - height / 2, width, height))
