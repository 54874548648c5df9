"""Recomputing some of a scan's images the plain way: eager torch, one picture at a time, reduced in NumPy."""

from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import torch

from actdb.errors import UserError
from actdb.index.connection import Connection
from actdb.index.consistency import sample_images, stored_activations
from actdb.index.reading import reading
from actdb.ingest.devices import true_float32
from actdb.ingest.differences import differences
from actdb.ingest.models.experiments import with_tested_places
from actdb.ingest.models.layers import Layer, survey
from actdb.ingest.models.loading import Network, load
from actdb.ingest.models.model import Model
from actdb.ingest.models.tap import Tap
from actdb.pictures import FULL_RANGE, PictureFiles, open_picture, upright_rgb

WITNESSES = 4

Rows = list[dict[str, Any]]


def recheck_scan(path: Path, scan: dict[str, Any], model: Model, sample: int) -> tuple[int, list[str]]:
    """How many images were recomputed, and what differed."""
    with reading(path) as connection:
        images, stored = witnesses(connection, scan, [Path(scan["root"])], sample)
    if not images:
        raise UserError(f"The sampled originals are gone from {scan['root']}, or have changed.")
    network = load(model)
    layers = survey(network).choose(sorted({row["layer"] for row in stored}))
    placed = {row["layer"] for row in stored if row["centres"] != "none"}
    problems = [
        f"In {scan['name']}, the cells of {layer.name} do not lie where the index says. Run its ingest again."
        for layer in with_tested_places(network, [layer for layer in layers if layer.name in placed])
        if layer.is_misplaced
    ]
    return len(images), problems + [
        f"In {scan['name']}, {found}." for found in compare(network, layers, images, stored)
    ]


def reproduces(connection: Connection, scan: dict[str, Any], model: Model, other_root: Path) -> bool | None:
    """Whether a model gives a scan's stored values, or None if there is no original to tell by."""
    images, stored = witnesses(connection, scan, [Path(scan["root"]), other_root], WITNESSES)
    if not images:
        return None
    network, names = load(model), {row["layer"] for row in stored}
    layers = [layer for name, layer in survey(network).layers.items() if name in names]
    return len(layers) == len(names) and not compare(network, layers, images, stored)


def witnesses(connection: Connection, scan: dict[str, Any], roots: list[Path], count: int) -> tuple[Rows, Rows]:
    """Some of a scan's images whose originals are at hand, each with its `contents`, and their stored values."""
    places = [PictureFiles(root) for root in dict.fromkeys(roots)]
    found = (
        image | {"contents": contents, "white": scan["white"] or FULL_RANGE}
        for image in sample_images(connection, scan["scan_id"], count)
        if (
            contents := next(
                filter(None, (files.read_if(image["file_name"], image["sha256"]) for files in places)), None
            )
        )
    )
    images: Rows = list(islice(found, count))
    return images, stored_activations(connection, scan["scan_id"], [image["input_key"] for image in images])


def compare(network: Network, layers: list[Layer], images: Rows, stored: Rows) -> list[str]:
    tap, preprocessing, problems = Tap(network, layers, torch.clone), network.preprocessing, []
    for image in images:
        picture, _ = upright_rgb(open_picture(image["contents"]), image["white"])
        with true_float32():
            outputs = tap(torch.tensor(np.asarray(preprocessing.cropped(preprocessing.resized(picture))))[None])
        grids = {layer.name: output[0].numpy() for layer, output in zip(layers, outputs, strict=True)}
        for row in stored:
            if row["input_key"] == image["input_key"] and (wrong := differences(grids[row["layer"]], row)):
                problems.append(f"{row['layer']} of {image['file_name']} has a wrong {wrong}")
        window = [image[f"view_{part}"] for part in ("x", "y", "width", "height")]
        if not np.allclose(preprocessing.window(picture.size), window):
            problems.append(f"{image['file_name']} has a wrong crop")
    return problems
