"""Heat maps: a unit's value at every cell, laid over a tile."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from PIL import Image

from actdb.index.connection import Connection
from actdb.index.maps import maps_of
from actdb.render.shades import NEGATIVE, POSITIVE
from actdb.render.tiles import Tile, unit_in

FINER = 4
COLOUR_LEFT = 0.1  # Of the picture's own, so that the heat is the only bright colour.
STRONGEST = 0.7  # The heat's opacity at either end.


def with_maps(connection: Connection, tiles: Sequence[Tile]) -> list[Tile]:
    """The tiles of one unit share a scale."""
    wanted = [unit and (tile.scan, *unit, tile.image["image_key"]) for tile in tiles for unit in [unit_in(tile.row)]]
    maps = {
        name: found for name, found in maps_of(connection, set(filter(None, wanted))).items() if len(found["map"]) > 1
    }
    scales: dict[Any, float] = {}
    for name, found in maps.items():
        scales[name[:3]] = max([scales.get(name[:3], 0), *map(abs, found["map"])])
    return [
        replace(tile, heat=maps[name] | {"scale": scales[name[:3]]}) if name in maps else tile
        for tile, name in zip(tiles, wanted, strict=True)
    ]


def heat_grid(tile: Tile) -> tuple[Image.Image, tuple[float, float, float, float]]:
    """Each cell's part of the scale, and the box of the original that the cells cover."""
    assert tile.heat
    layer, (x, y, width, height) = tile.heat, tile.window
    shares = np.array(layer["map"], np.float32).reshape(layer["grid_rows"], layer["grid_cols"]) / (layer["scale"] or 1)
    across, down = width / layer["input_width"], height / layer["input_height"]
    left, top = layer["origin_x"] - layer["stride_x"] / 2, layer["origin_y"] - layer["stride_y"] / 2
    right, bottom = left + layer["grid_cols"] * layer["stride_x"], top + layer["grid_rows"] * layer["stride_y"]
    # The outer cells may reach past what the model saw.
    seen = max(left, 0), max(top, 0), min(right, layer["input_width"]), min(bottom, layer["input_height"])
    part = [
        (edge - start) / layer[stride]
        for edge, start, stride in zip(seen, (left, top) * 2, ("stride_x", "stride_y") * 2, strict=True)
    ]
    box = part[0], part[1], min(part[2], layer["grid_cols"]), min(part[3], layer["grid_rows"])
    grid = Image.fromarray(shares).resize(
        (FINER * layer["grid_cols"], FINER * layer["grid_rows"]), Image.Resampling.BICUBIC, box
    )
    return grid, (x + seen[0] * across, y + seen[1] * down, x + seen[2] * across, y + seen[3] * down)


def heated(picture: Image.Image, shares: Image.Image) -> Image.Image:
    """`shares` is the grid, cut as the picture was."""
    share = np.asarray(shares).clip(-1, 1)[..., None]
    grey = np.asarray(picture.convert("L"))[..., None]
    plain = grey + (np.asarray(picture).astype(np.float32) - grey) * COLOUR_LEFT
    opacity = STRONGEST * abs(share)
    return Image.fromarray((plain * (1 - opacity) + np.where(share > 0, POSITIVE, NEGATIVE) * opacity).astype(np.uint8))
