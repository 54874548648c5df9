"""Line drawings on grey, as a labelled probe set: does a bare V or O move a unit?"""

import io
import math
import os
import zipfile
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import Any

import PIL
from PIL import Image, ImageDraw

from actdb.errors import UserError
from actdb.files import cache_folder, file_sha256, fingerprint, replacing
from actdb.index.bases import own_layers
from actdb.index.connection import index_path
from actdb.index.reading import reading
from actdb.index.resolver import find_scan
from actdb.index.scans import scans
from actdb.ingest.images import ScanSummary, ingest_images
from actdb.ingest.known_models import model_of_scan

SHAPES = ("V", "triangle", "X", "square", "O", "disc", "blank")
SAME_WHEN_TURNED = ("O", "disc", "blank")
SIZES = (60, 90, 120, 150)
WIDTHS = (6, 12)
COLOURS = ("black", "white")
SIDE = 224
GREY = (128, 128, 128)
V_HALF_ANGLE = math.radians(35)
MOST_ROTATIONS = 72


def ingest_shapes(
    *,
    scan: str | None = None,
    rotations: int = 1,
    dataset: str | None = None,
    model: Any = None,
    weights: str | os.PathLike[str] | None = None,
    download: bool = False,
    device: str = "auto",
    db: str | os.PathLike[str] | None = None,
) -> ScanSummary:
    """Do what `actdb ingest shapes` does: scan the shapes with the model and layers of an existing scan."""
    if not 1 <= rotations <= MOST_ROTATIONS:
        raise UserError(f"--rotations is how many angles to draw, from 1 to {MOST_ROTATIONS}, not {rotations}.")
    path = index_path(db)
    with reading(path) as connection:
        chosen, all_scans = find_scan(connection, scan), scans(connection)
        if chosen["kind"] == "text":
            raise UserError(f"The scan {chosen['name']} is of text, and shapes are pictures. Name another with --scan.")
        layers = own_layers(connection, chosen)
    found = model_of_scan(chosen, model, weights, download)
    dataset = dataset or ("shapes" if rotations == 1 else f"shapes-{rotations}-angles")
    pictures, labels = shape_files(rotations)
    held = [other for other in all_scans if other["dataset"] == dataset]
    if held and Path(held[0]["root"]).name != pictures.name:
        raise UserError(f"The dataset {dataset} holds other pictures. Give the shapes another name with --dataset.")
    # Two sets of weights for one model would ask for the same scan name.
    is_name_taken = any(other["model"] == found.name for other in held)
    is_scanned = any(other["model_fingerprint"] == chosen["model_fingerprint"] for other in held)
    return ingest_images(
        pictures,
        labels=labels,
        model=found.source if model is None else model,
        weights=found.weights,
        preprocessing=found.preprocessing,
        layers=layers,
        dataset=dataset,
        scan=f"{chosen['name']}-{dataset}" if is_name_taken and not is_scanned else None,
        probe=True,
        device=device,
        db=path,
    )


def shape_files(rotations: int) -> tuple[Path, Path]:
    """A zip of the drawings and a CSV of their labels. They live in the cache, and are drawn again if it is emptied."""
    folder = cache_folder() / "shapes" / fingerprint([file_sha256(Path(__file__)), PIL.__version__, rotations])
    pictures, labels = folder / f"actdb-shapes-{rotations}.zip", folder / "shapes.csv"
    if not (pictures.exists() and labels.exists()):
        folder.mkdir(parents=True, exist_ok=True)
        lines = ["file_name,label"]
        with replacing(pictures) as draft, zipfile.ZipFile(draft, "w") as archive:
            for name, categories, picture in drawings(rotations):
                file = io.BytesIO()
                picture.save(file, "PNG")
                archive.writestr(zipfile.ZipInfo(name), file.getvalue())  # With no date, so equal drawings look it.
                lines += [f"{name},{category}" for category in categories]
        with replacing(labels) as draft:
            draft.write_text("\n".join(lines), encoding="utf-8")
    return pictures, labels


def drawings(rotations: int) -> Iterator[tuple[str, list[str], Image.Image]]:
    """Each one's file name, categories and picture. With rotations, each angle of a shape is a category too."""
    for shape, size, width, colour in product(SHAPES, SIZES, WIDTHS, COLOURS):
        angles = 1 if shape in SAME_WHEN_TURNED else rotations
        for degrees in (360 * turn / angles for turn in range(angles)):
            turned = f"-{degrees:.4g}deg" if angles > 1 else ""
            categories = [shape, f"{shape} at {degrees:.4g}°"] if angles > 1 else [shape]
            name = f"{shape}/size{size}-width{width}-{colour}{turned}.png"
            yield name, categories, draw_shape(shape, size, width, colour, degrees)


def draw_shape(shape: str, size: int, width: int, colour: str, degrees: float = 0) -> Image.Image:
    """Unturned, the V and the triangle point down. Angles go anticlockwise."""
    picture = Image.new("RGB", (SIDE, SIDE), GREY)
    pen, half = ImageDraw.Draw(picture), size / 2
    sine, cosine = math.sin(math.radians(degrees)), math.cos(math.radians(degrees))

    def placed(*points: tuple[float, float]) -> list[tuple[float, float]]:
        # Pillow truncates, so a hair under a whole number would move a line by a pixel.
        return [
            (round(SIDE / 2 + x * cosine + y * sine, 6), round(SIDE / 2 + y * cosine - x * sine, 6)) for x, y in points
        ]

    bounds = (SIDE / 2 - half,) * 2 + (SIDE / 2 + half,) * 2
    if shape == "V":
        for side in (-1, 1):
            tip = side * size * math.sin(V_HALF_ANGLE), half - size * math.cos(V_HALF_ANGLE)
            pen.line(placed((0, half), tip), colour, width)
    elif shape == "X":
        for side in (1, -1):
            pen.line(placed((-half, -side * half), (half, side * half)), colour, width)
    elif shape == "triangle":
        pen.polygon(placed((0, half), (-half, -half), (half, -half)), outline=colour, width=width)
    elif shape == "square" and degrees % 90 == 0:
        pen.rectangle(bounds, outline=colour, width=width)
    elif shape == "square":
        pen.polygon(placed((-half, -half), (half, -half), (half, half), (-half, half)), outline=colour, width=width)
    elif shape == "O":
        pen.ellipse(bounds, outline=colour, width=width)
    elif shape == "disc":
        pen.ellipse(bounds, colour)
    return picture
