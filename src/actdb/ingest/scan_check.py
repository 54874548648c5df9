"""Recomputing some of a scan's images the plain way: eager torch, one picture at a time, reduced in NumPy."""

from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import torch

from actdb.errors import UserError
from actdb.index.bases import model_layers
from actdb.index.connection import Connection
from actdb.index.consistency import sample_images, stored_activations
from actdb.index.reading import reading
from actdb.ingest.bases.basis import Basis
from actdb.ingest.bases.stored import reloaded
from actdb.ingest.devices import true_float32
from actdb.ingest.differences import differences
from actdb.ingest.models.experiments import with_tested_places
from actdb.ingest.models.layers import Layer, survey
from actdb.ingest.models.loading import Network, load
from actdb.ingest.models.model import Model
from actdb.ingest.models.tap import Tap
from actdb.ingest.recorder import Recorder
from actdb.pictures import FULL_RANGE, PictureFiles, open_picture, upright_rgb

WITNESSES = 4

Rows = list[dict[str, Any]]


def recheck_scan(
    path: Path, scan: dict[str, Any], model: Model, sample: int, download: bool
) -> tuple[int, list[str], list[str]]:
    """How many images were recomputed, what differed, and why any layer was left out."""
    with reading(path) as connection:
        images, stored = witnesses(connection, scan, [Path(scan["root"])], sample)
        known = model_layers(connection, scan["model_fingerprint"])
    if not images:
        raise UserError(f"The sampled originals are gone from {scan['root']}, or have changed.")
    bases, read, left_out = reloaded({row["layer"] for row in stored}, known, download)
    if not (stored := [row for row in stored if row["layer"] in read]):
        return 0, [], left_out

    network = load(model)
    layers = survey(network).choose(sorted(set(read.values())))
    placed = {read[row["layer"]] for row in stored if row["centres"] != "none"}
    problems = [
        f"In {scan['name']}, the cells of {layer.name} do not lie where the index says. Run its ingest again."
        for layer in with_tested_places(network, [layer for layer in layers if layer.name in placed])
        if layer.is_misplaced
    ]
    problems += [f"In {scan['name']}, {found}." for found in compare(network, layers, images, stored, bases)]
    return len(images), problems, left_out


def reproduces(connection: Connection, scan: dict[str, Any], model: Model, other_root: Path) -> bool | None:
    """Whether a model gives a scan's stored values, or None if there is no original to tell by."""
    images, stored = witnesses(connection, scan, [Path(scan["root"]), other_root], WITNESSES)
    if not images:
        return None
    known = model_layers(connection, scan["model_fingerprint"])
    if not (stored := [row for row in stored if not known[row["layer"]]]):  # An SAE's values do not tell by themselves.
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


def compare(
    network: Network, layers: list[Layer], images: Rows, stored: Rows, bases: Sequence[Basis] = ()
) -> list[str]:
    tap, preprocessing, problems = Tap(network, layers, "vectors"), network.preprocessing, []
    recorder = Recorder([], bases)
    for image in images:
        picture, _ = upright_rgb(open_picture(image["contents"]), image["white"])
        with true_float32():
            outputs = tap(torch.tensor(np.asarray(preprocessing.cropped(preprocessing.resized(picture))))[None])
            tapped = {layer.name: output for layer, output in zip(layers, outputs, strict=True)}
            for row in (row for row in stored if row["input_key"] == image["input_key"]):
                if wrong := differences(recorder.values(row["layer"], tapped)[0].T.numpy(), row):
                    problems.append(f"{row['layer']} of {image['file_name']} has a wrong {wrong}")
        window = [image[f"view_{part}"] for part in ("x", "y", "width", "height")]
        if not np.allclose(preprocessing.window(picture.size), window):
            problems.append(f"{image['file_name']} has a wrong crop")
    return problems
