"""Checking SAEs and directions on some of a scan's pictures, before the scan."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import torch

from actdb.errors import UserError
from actdb.index.bases import LayerFacts
from actdb.ingest.bases.basis import UNKNOWN, Basis
from actdb.ingest.layer_facts import Directions, add_nearest, basis_facts
from actdb.ingest.models.engine_cache import start_engine
from actdb.ingest.scanner import ScanSettings, read_picture
from actdb.pictures import PictureFiles

SAMPLE_POSITIONS = 4096
FEWEST_PICTURES, MOST_PICTURES = 16, 128


def picture_facts(
    settings: ScanSettings,
    bases: Sequence[Basis],
    held: Collection[str],
    pairs: set[tuple[str, str]],
    file_names: Sequence[str],
    allow_poor_fit: bool,
) -> LayerFacts:
    new = [basis for basis in bases if basis.name not in held]
    layers = [layer for basis in new for layer in (basis.source, basis.target) if layer != UNKNOWN]
    sample = sampled(settings, list(dict.fromkeys(layers)), file_names) if new else {}
    with torch.no_grad():
        facts = basis_facts(bases, held, sample, allow_poor_fit)
        directions = {layer: Directions(layer) for pair in pairs for layer in pair if layer != UNKNOWN}
        for basis in bases:
            directions.pop(basis.name, None)
            if basis.directions is not None:
                directions[basis.name] = Directions(basis.target, basis.directions)
        add_nearest(facts, directions, pairs)
    return facts


def sampled(settings: ScanSettings, layers: list[str], file_names: Sequence[str]) -> dict[str, torch.Tensor]:
    """Each layer as (positions, channels), from pictures all through the dataset."""
    engine, files = start_engine(settings.model, layers, "cpu", gives="vectors"), PictureFiles(settings.root)
    cells = min(layer["grid_rows"] * layer["grid_cols"] for layer in engine.layers)
    count = min(max(SAMPLE_POSITIONS // cells, FEWEST_PICTURES), MOST_PICTURES)
    outputs: list[Sequence[Any]] = []
    for name in file_names[:: max(1, len(file_names) // count)]:
        if (
            pixels := read_picture(files, engine.preprocessing, {"file_name": name}, False, settings.white)
        ) is not None:
            outputs.append(engine.run(np.stack([pixels])))
    if not outputs:
        raise UserError(f"None of the pictures tried could be read, such as {file_names[0]}.")
    sample = {}
    for layer, found in zip(engine.layers, zip(*outputs, strict=True), strict=True):
        if found[0].shape[1] != layer["grid_rows"] * layer["grid_cols"]:
            raise UserError(
                f"The cells of {layer['name']} have no known places, so nothing can be scanned on top of it."
            )
        vectors = torch.from_numpy(np.concatenate(found)).flatten(0, 1)
        sample[layer["name"]] = vectors[:: max(1, len(vectors) // (4 * SAMPLE_POSITIONS))]
    return sample
