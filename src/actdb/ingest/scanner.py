"""The shard function of a scan: picture files in, Parquet tables out. It is the same here and on a cluster."""

import hashlib
import io
import json
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from PIL import Image

from actdb.archives import Unreadable
from actdb.errors import UserError
from actdb.geometry import Preprocessing
from actdb.index.publish.images import PICTURES
from actdb.index.publish.layers import layer_table_name
from actdb.index.publish.scans import INPUTS
from actdb.index.publish.top_maps import maps_table_name
from actdb.ingest.bases.basis import Basis, sources_of
from actdb.ingest.devices import choose_device, cores
from actdb.ingest.leaders import Leaders, maps_table
from actdb.ingest.models.engine_cache import start_engine
from actdb.ingest.models.engines import Gives, library_versions
from actdb.ingest.models.model import Model
from actdb.ingest.parts import parquet
from actdb.ingest.recording import Dense, Record, layer_table
from actdb.ingest.runner import Advance, Tables
from actdb.pictures import PictureFiles, UnknownRange, memory_turn, open_picture, upright_rgb

PREVIEW_SIDE = 224  # The least short side of a preview, unless the original's is less.
PREVIEW_LONGEST = 16_384
PREVIEW_QUALITY = 85
NOT_FINITE = "the model gave NaN or infinity"


@dataclass(frozen=True)
class ScanSettings:
    model: Model
    layers: tuple[str, ...]
    root: Path
    previews: bool
    device: str
    white: float | None = None
    bases: Sequence[Basis] = ()  # Those among the layers.
    maps: bool = False

    def tapped(self) -> list[str]:
        return sources_of(self.layers, self.bases)


def scan_item(file_name: str, stamp: str) -> str:
    return f"{stamp} {file_name}"


class Scanner:
    def __init__(self, settings: ScanSettings, eager: bool = False, threads: int | None = None) -> None:
        self.settings = settings
        self.files = PictureFiles(settings.root)
        gives: Gives = "vectors" if settings.bases else "maps" if settings.maps else "extremes"
        self.engine = start_engine(settings.model, settings.tapped(), settings.device, eager, gives)
        rows = {layer["name"]: layer for layer in self.engine.layers}
        rows |= {basis.name: basis.layer_row(rows[basis.source], "peaks") for basis in settings.bases}
        self.layers = [rows[name] for name in settings.layers]
        self.leaders = {
            layer["name"]: Leaders(layer["channels"])
            for layer in self.layers
            if settings.maps and layer["storage"] == "peaks" and layer["centres"] != "none"
        }
        self.record = self.through_bases() if settings.bases else self.as_given
        self.threads = threads or cores()
        self.about = {
            "preprocessing": asdict(self.engine.preprocessing),
            "input_size": self.engine.preprocessing.crop,
            "layers": self.layers,
            "response": self.engine.response,
            "versions": library_versions(settings.model),
        }

    def as_given(self, outputs: Sequence[np.ndarray]) -> Sequence[Sequence[Record]]:
        return [
            [leaders(found) if (leaders := self.leaders.get(name)) else Dense(found[:, :5].copy()) for found in output]
            for name, output in zip(self.settings.layers, outputs, strict=True)
        ]

    def through_bases(self) -> Callable[[Sequence[np.ndarray]], Sequence[Sequence[Record]]]:
        """Apart from this, a scan whose graph is cached needs no torch."""
        import torch

        from actdb.ingest.recorder import Recorder

        recorder, device = Recorder(self.layers, self.settings.bases, self.leaders), choose_device(self.settings.device)

        @torch.no_grad()
        def record(outputs: Sequence[np.ndarray]) -> list[list[Record]]:
            here = device if "cpu" not in self.engine.runtime() else "cpu"
            named = zip(self.settings.tapped(), outputs, strict=True)
            return recorder({name: torch.from_numpy(values).to(here) for name, values in named})

        return record

    def __call__(self, items: list[str], advance: Advance) -> Tables:
        pictures, results = self.scan(items, advance)
        # Every part describes the model, so that publishing after a break need not load it.
        about = {"about": json.dumps(self.about | {"runtime": self.engine.runtime()})}
        tables = {INPUTS: parquet(pa.Table.from_pylist(pictures, PICTURES.with_metadata(about)))}
        for layer, records in zip(self.layers, results, strict=True):
            tables[layer_table_name(layer["name"])] = layer_table(layer, records)
            if layer["name"] in self.leaders:
                tables[maps_table_name(layer["name"])] = maps_table(records)
        return tables

    def scan(self, items: list[str], advance: Advance) -> tuple[list[dict[str, Any]], list[list[Record | None]]]:
        """A row of PICTURES for each item, and for each layer a record of each picture that could be read."""
        pictures: list[dict[str, Any]] = [{} for _ in items]
        results: list[list[Record | None]] = [[None] * len(items) for _ in self.layers]

        def scan_batch(start: int) -> None:
            places = range(len(items))[start : start + self.engine.batch_size]
            inputs = {
                place: pixels for place in places if (pixels := self.read(items[place], pictures[place])) is not None
            }
            if inputs:
                outputs = self.record(self.engine.run(np.stack(list(inputs.values()))))
                for layer, records, output in zip(self.layers, results, outputs, strict=True):
                    for place, record in zip(inputs, output, strict=True):
                        records[place] = record
                        if not record.is_finite():
                            pictures[place]["problem"] = f"{NOT_FINITE} in {layer['name']}"
            advance(len(places))

        starts = range(0, len(items), self.engine.batch_size)
        if self.settings.bases:
            from actdb.ingest.models.products import shared_out

            shared_out(scan_batch, starts)
        else:
            with ThreadPoolExecutor(self.threads) as pool:
                list(pool.map(scan_batch, starts))
        return pictures, results

    def read(self, item: str, row: dict[str, Any]) -> np.ndarray | None:
        row["stamp"], _, row["file_name"] = item.partition(" ")
        return read_picture(self.files, self.engine.preprocessing, row, self.settings.previews, self.settings.white)


def read_picture(
    files: PictureFiles, preprocessing: Preprocessing, row: dict[str, Any], previews: bool, white: float | None
) -> np.ndarray | None:
    """Fill in a row of PICTURES that has its file name, and return the model's input unless the file is unusable."""
    try:
        contents = files.read(row["file_name"])
        opened = open_picture(contents)
        with memory_turn(opened):
            picture, row["orientation"] = upright_rgb(opened, white)
            resized = preprocessing.resized(picture)
            if previews:
                row["preview"] = preview(picture, resized, preprocessing)
            row["width"], row["height"] = picture.size
            row["view_x"], row["view_y"], row["view_width"], row["view_height"] = preprocessing.window(picture.size)
            picture.close()
            opened.close()
    except UnknownRange as highest:
        raise UserError(
            f"{row['file_name']} is stored with 16 bits, but its highest value is {highest}, so it would be nearly "
            "black. Say which value is white with --white: 4095 for 12 bits, or 65535 if the picture really is dark."
        ) from None
    except Unreadable as problem:
        row["problem"] = str(problem)
        return None
    except (OSError, KeyError) as error:
        row["problem"] = f"it cannot be read: {getattr(error, 'strerror', None) or error}"
        return None
    row["sha256"] = hashlib.sha256(contents).hexdigest()
    return np.asarray(preprocessing.cropped(resized))


def preview(picture: Image.Image, resized: Image.Image, preprocessing: Preprocessing) -> bytes:
    """The whole picture as a small JPEG with no metadata: the model's resized one, unless that is squeezed or tiny."""
    if isinstance(preprocessing.resize, int) and preprocessing.resize >= PREVIEW_SIDE:
        small = resized
    else:
        small = Preprocessing(min(PREVIEW_SIDE, *picture.size), rounding="nearest").resized(picture)
    if max(small.size) > PREVIEW_LONGEST:
        small = small.reduce(max(small.size) // PREVIEW_LONGEST + 1)
    small.info = {}  # Pillow would carry a comment over.
    file = io.BytesIO()
    small.save(file, "JPEG", quality=PREVIEW_QUALITY)
    return file.getvalue()
