"""Inputs unlike the ones that actdb was tuned on. They are made once, from the benchmark photographs."""

import json
import random
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from photographs import DATA, photographs
from PIL import Image

LVIS_CATEGORIES = 1203
CAMERA_PIXELS = 12e6


def twelve_megapixels(count: int) -> tuple[Path, Path]:
    """Enlarged JPEGs. Their labels keep the small sizes, so the boxes must be scaled."""
    source, labels = photographs(count)
    folder = DATA / f"camera{count}"
    if not folder.exists():
        folder.mkdir()
        for path in source.iterdir():
            picture = Image.open(path)
            scale = (CAMERA_PIXELS / picture.width / picture.height) ** 0.5
            picture.resize([round(side * scale) for side in picture.size]).save(folder / path.name, quality=95)
    return folder, labels


def pngs_with_lvis_labels(count: int) -> tuple[Path, Path]:
    """Each picture keeps its objects, as polygons, and gains made-up rare ones. Few categories are checked in each."""
    source, coco_labels = photographs(count)
    folder, labels = DATA / f"png{count}", DATA / f"png{count}.json"
    if labels.exists():
        return folder, labels
    folder.mkdir(exist_ok=True)
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda p: Image.open(p).save(folder / f"{p.stem}.png", compress_level=1), source.iterdir()))
    coco, chance = json.loads(coco_labels.read_bytes()), random.Random(0)
    rare = range(100, 100 + LVIS_CATEGORIES - len(coco["categories"]))
    common = {c["id"] for c in coco["categories"] if c["name"] in ("cat", "dog", "car", "truck", "bus", "person")}
    coco["categories"] += [{"id": number, "name": f"thing_{number}"} for number in rare]
    coco["annotations"] += [item | {"category_id": chance.choice(rare)} for item in coco["annotations"][::2]]
    present: dict[int, set[int]] = {image["id"]: set() for image in coco["images"]}
    for number, item in enumerate(coco["annotations"]):
        x, y, width, height = item["bbox"]
        item |= {"id": number, "segmentation": [[x, y + height, x + width / 2, y, x + width, y + height]]}
        present[item["image_id"]].add(item["category_id"])
    for image in coco["images"]:
        image["file_name"] = image["file_name"].replace(".jpg", ".png")
        image["neg_category_ids"] = sorted((common | set(chance.sample(rare, 8))) - present[image["id"]])
        image["not_exhaustive_category_ids"] = []
    labels.write_text(json.dumps(coco))
    return folder, labels
