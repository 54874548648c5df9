"""Recomputing some of a scan's images the plain way: eager torch, one picture at a time, reduced in NumPy."""

import hashlib
from pathlib import Path
from typing import Any

import numpy as np
import torch

from actdb.errors import UserError
from actdb.index.checking import sample_images, stored_activations
from actdb.index.connection import reading
from actdb.ingest.devices import true_float32
from actdb.ingest.models.identity import Model
from actdb.ingest.models.layers import survey
from actdb.ingest.models.loading import load
from actdb.ingest.models.tap import Tap
from actdb.pictures import PictureFiles, Unreadable, open_picture, upright_rgb

TOLERANCE = 2e-4  # Of the layer's largest value in that image.


def recheck_scan(path: Path, scan: dict[str, Any], model: Model, sample: int) -> tuple[int, list[str]]:
    """How many images were recomputed, and what differed."""
    with reading(path) as connection:
        images = sample_images(connection, scan["scan_id"], sample)
        stored = stored_activations(connection, scan["scan_id"], [image["image_key"] for image in images])
    network = load(model)
    layers = survey(network).choose(sorted({row["layer"] for row in stored}))
    tap, preprocessing = Tap(network, layers, torch.clone), network.preprocessing
    files, checked, problems = PictureFiles(Path(scan["root"])), 0, []
    for image in images:
        try:
            contents = files.read(image["file_name"])
        except (OSError, KeyError, Unreadable):
            continue
        if hashlib.sha256(contents).hexdigest() != image["sha256"]:
            continue
        checked += 1
        picture, _ = upright_rgb(open_picture(contents))
        with true_float32():
            outputs = tap(torch.tensor(np.asarray(preprocessing.cropped(preprocessing.resized(picture))))[None])
        grids = {
            layer.name: output[0].numpy().reshape(-1, *layer.grid.shape)
            for layer, output in zip(layers, outputs, strict=True)
        }
        for row in stored:
            if row["image_key"] == image["image_key"] and (wrong := differences(grids[row["layer"]], row)):
                problems.append(f"In {scan['name']}, {row['layer']} of {image['file_name']} has a wrong {wrong}.")
        if not np.allclose(
            preprocessing.window(picture.size), [image[f"view_{part}"] for part in ("x", "y", "width", "height")]
        ):
            problems.append(f"In {scan['name']}, {image['file_name']} has a wrong crop.")
    if not checked:
        raise UserError(f"The sampled originals are gone from {scan['root']}, or have changed.")
    return checked, problems


def differences(grids: np.ndarray, stored: dict[str, Any]) -> str:
    """A place is right if the extreme is there, since rounding may settle a near tie either way."""
    channels = np.arange(len(grids))
    comparisons = {
        "max": (grids.max((1, 2)), stored["max_value"]),
        "min": (grids.min((1, 2)), stored["min_value"]),
        "mean": (grids.mean((1, 2)), stored["mean_value"]),
        "place of a max": (grids.max((1, 2)), grids[channels, stored["max_row"], stored["max_col"]]),
        "place of a min": (grids.min((1, 2)), grids[channels, stored["min_row"], stored["min_col"]]),
    }
    allowed = TOLERANCE * np.abs(grids).max()
    return " and ".join(name for name, pair in comparisons.items() if not np.allclose(*pair, rtol=0, atol=allowed))
