"""Make a set of distinct, labelled photographs of any size, by flipping and cropping a smaller one."""

import json
import random
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from PIL import Image

from actdb.demos.demo_pictures import Box, box_seen_through, seen_through

ROOT = Path(__file__).resolve().parents[1]
SHARED = ROOT.parent / "shared"
DATA = ROOT / "data" / "benchmarks"
WEIGHTS = SHARED / "inceptionv1" / "google2015.safetensors"
LEAST_SHARE = 0.85  # Of each side that a crop keeps, so that decoding costs about what it does for the original.
QUALITY = 93  # Gives files about the size of COCO's.


def photographs(count: int) -> tuple[Path, Path]:
    """The folder, and its labels with all the fields of COCO's. They are made once."""
    folder, labels = DATA / f"photos{count}", DATA / f"photos{count}.json"
    if labels.exists():
        return folder, labels
    folder.mkdir(parents=True, exist_ok=True)
    coco = json.loads((SHARED / "coco" / "instances_boxes.json").read_bytes())
    records = {image["file_name"]: image for image in coco["images"]}
    objects = defaultdict(list)
    for annotation in coco["annotations"]:
        objects[annotation["image_id"]].append(annotation)
    sources = sorted((SHARED / "coco" / "photos").glob("*.jpg"))
    images: list[dict] = [{} for _ in range(count)]
    annotations: list[list[dict]] = [[] for _ in range(count)]

    def vary(first: int) -> None:
        original, record = Image.open(sources[first]).convert("RGB"), records[sources[first].name]
        for number in range(first, count, len(sources)):
            box, flip = choose_view(original.size, random.Random(number))
            picture = seen_through(original, box, flip)
            name = f"{number:06}.jpg"
            picture.save(folder / name, quality=QUALITY)
            own = {"id": number, "file_name": name, "width": picture.width, "height": picture.height}
            images[number] = record | own
            annotations[number] = [
                item | {"image_id": number, "bbox": moved, "area": round(moved[2] * moved[3], 4)}
                for item in objects[record["id"]]
                if (moved := move_box(item["bbox"], box, flip))
            ]

    with ThreadPoolExecutor() as pool:
        list(pool.map(vary, range(min(count, len(sources)))))
    flat = [item | {"id": key} for key, item in enumerate(item for group in annotations for item in group)]
    labels.write_text(json.dumps({"images": images, "annotations": flat, "categories": coco["categories"]}))
    return folder, labels


def choose_view(size: tuple[int, int], chance: random.Random) -> tuple[Box, bool]:
    width, height = (round(side * chance.uniform(LEAST_SHARE, 1)) for side in size)
    left, top = chance.randint(0, size[0] - width), chance.randint(0, size[1] - height)
    return (left, top, left + width, top + height), chance.random() < 0.5


def move_box(bbox: list[float], view: Box, flip: bool) -> list[float] | None:
    x, y, width, height = bbox
    moved = box_seen_through((x, y, x + width, y + height), view, flip)
    return moved and [round(value, 2) for value in moved]
