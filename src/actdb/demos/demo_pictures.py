"""A small labelled set, cut from five photographs that scikit-image ships. Their boxes are model-labelled."""

import json
import random
from importlib.resources import files
from pathlib import Path

from PIL import Image

Box = tuple[float, float, float, float]  # Left, top, right, bottom.

BOXES: dict[str, dict[str, Box]] = {
    "chelsea.png": {"cat": (0, 0, 400, 300)},
    "astronaut.png": {"person": (20, 15, 365, 512), "rocket": (355, 0, 460, 285)},
    "coffee.png": {"cup": (170, 18, 410, 305), "spoon": (325, 68, 425, 328)},
    "motorcycle_left.png": {"motorcycle": (90, 75, 685, 450), "bench": (40, 105, 285, 305)},
    "rocket.jpg": {"rocket": (305, 125, 340, 408)},
}
CROPS_EACH = 32
SMALLEST_CROP = 0.6  # Of the shorter side.


def make_demo_pictures(folder: Path, labels: Path) -> None:
    """The same bytes every time, so that a second demo finds nothing new."""
    folder.mkdir(parents=True, exist_ok=True)
    categories = sorted({category for boxes in BOXES.values() for category in boxes})
    images: list[dict[str, object]] = []
    annotations = []
    chance = random.Random(0)
    for source, boxes in BOXES.items():
        with (files("skimage") / "data" / source).open("rb") as file:
            original = Image.open(file).convert("RGB")
        for number in range(CROPS_EACH):
            side = round(min(original.size) * chance.uniform(SMALLEST_CROP, 1))
            left, top = chance.randint(0, original.width - side), chance.randint(0, original.height - side)
            view, flip = (left, top, left + side, top + side), number % 2 == 1
            name = f"{Path(source).stem}-{number:02}.jpg"
            seen_through(original, view, flip).save(folder / name, quality=92)
            images.append({"id": len(images) + 1, "file_name": name, "width": side, "height": side})
            annotations += [
                {"image_id": len(images), "category_id": categories.index(category) + 1, "bbox": bbox}
                for category, box in boxes.items()
                if (bbox := box_seen_through(box, view, flip))
            ]
    coco = {
        "info": {"description": "Crops of scikit-image's photographs, with model-labelled boxes."},
        "images": images,
        "annotations": annotations,
        "categories": [{"id": number, "name": name} for number, name in enumerate(categories, 1)],
    }
    labels.write_text(json.dumps(coco))


def seen_through(picture: Image.Image, view: Box, flip: bool) -> Image.Image:
    crop = picture.crop(view)
    return crop.transpose(Image.Transpose.FLIP_LEFT_RIGHT) if flip else crop


def box_seen_through(box: Box, view: Box, flip: bool) -> list[float] | None:
    """COCO's x, y, width and height of the part of a box that a crop shows, if any."""
    left, top, right, bottom = *map(max, box[:2], view[:2], strict=True), *map(min, box[2:], view[2:], strict=True)
    if right - left < 1 or bottom - top < 1:
        return None
    return [view[2] - right if flip else left - view[0], top - view[1], right - left, bottom - top]
