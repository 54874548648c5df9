"""A few photographs of cats, vehicles and other things, and the slow way to what a unit reads."""

import json
import shutil

import numpy as np
import torch
from PIL import Image

from actdb.ingest.models.identity import identify
from actdb.ingest.models.loading import load

LUCENT = "inceptionv1-lucent"
# The values that the study's own drawing code gives for 4e:245 of the test weights, through Lucent.
SHAPE_MEANS = {
    "V": (4.0, -222.1),
    "triangle": (53.4, -133.3),
    "X": (17.7, -192.7),
    "square": (155.6, -132.8),
    "O": (5.6, -365.5),
    "disc": (6.7, -341.5),
    "blank": (7.7, -21.1),
}
INPUTS = [(474, 1, 0.209), (489, 2, 0.199), (485, 3, 0.119)]
READERS = [(236, 1, 0.115), (229, 2, 0.095), (98, 3, 0.076)]


def cats_and_cars(shared, folder):
    """Copy six photographs each with a cat, a car and neither. Return a label file of just those."""
    coco = json.loads((shared / "coco" / "instances_boxes.json").read_bytes())
    names = {category["id"]: category["name"] for category in coco["categories"]}
    held = {image["id"]: set() for image in coco["images"]}
    for annotation in coco["annotations"]:
        held[annotation["image_id"]].add(names[annotation["category_id"]])
    photos = sorted((shared / "coco" / "photos").iterdir())
    folder.mkdir()
    for wanted in ({"cat"}, {"car"}, set()):
        for photo in [photo for photo in photos if held[int(photo.stem)] & {"cat", "car"} == wanted][:6]:
            shutil.copyfile(photo, folder / photo.name)
    ids = {int(photo.stem) for photo in folder.iterdir()}
    coco["images"] = [image for image in coco["images"] if image["id"] in ids]
    coco["annotations"] = [annotation for annotation in coco["annotations"] if annotation["image_id"] in ids]
    labels = folder.parent / "instances_val2017.json"
    labels.write_text(json.dumps(coco))
    return labels


def every_module(weights, photo):
    """The network, and each module's input and output on one photograph, from a whole pass in eager torch."""
    network, seen = load(identify(LUCENT, weights)), {}
    for name, module in network.module.named_modules():
        module.register_forward_hook(lambda _, given, made, name=name: seen.update({name: (given[0], made)}))
    picture = network.preprocessing.cropped(network.preprocessing.resized(Image.open(photo).convert("RGB")))
    with torch.no_grad():
        network(torch.tensor(np.asarray(picture))[None])
    return network.module, seen
