"""The shard function of attributions: pictures in, each source channel's share of each peak out."""

import json
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from actdb.errors import UserError
from actdb.index.attributions import POLES, Peaks
from actdb.index.resolver import Unit
from actdb.ingest.devices import cores
from actdb.ingest.models.engine_cache import start_engine
from actdb.ingest.models.model import Model
from actdb.ingest.models.wiring import Convolution, convolutions
from actdb.ingest.parts import parquet
from actdb.ingest.runner import Advance, Tables
from actdb.ingest.scanner import read_picture
from actdb.pictures import PictureFiles

TOLERANCE = 1e-3  # Of all the shares' sizes together: how far their sum may stray from the stored value.


class Attributor:
    """An item is a picture's SHA-256, a space and its file name."""

    def __init__(
        self, model: Model, root: Path, peaks: Mapping[Unit, Mapping[str, Peaks]], device: str, white: float
    ) -> None:
        self.peaks, self.files, self.white = peaks, PictureFiles(root), white
        found = convolutions(model)
        self.makers = {unit: maker_of(unit, found) for unit in peaks}
        self.modules = sorted({convolution.module for convolution, _ in self.makers.values()})
        self.engine = start_engine(model, self.modules, device, gives="inputs")

    def __call__(self, items: list[str], advance: Advance) -> Tables:
        size = self.engine.batch_size

        def attribute_batch(start: int) -> list[dict[str, Any]]:
            rows = self.attribute(items[start : start + size])
            advance(len(rows))
            return rows

        with ThreadPoolExecutor(cores()) as pool:
            rows = [row for batch in pool.map(attribute_batch, range(0, len(items), size)) for row in batch]
        problems = pa.schema([("file_name", pa.string()), ("problem", pa.string())])
        tables = {"problems": parquet(pa.Table.from_pylist([row for row in rows if "problem" in row], problems))}
        for unit in self.peaks:
            done = [row for row in rows if "problem" not in row and unit in row["shares"]]
            tables[str(unit)] = parquet(self.unit_table(unit, done))
        return tables

    def attribute(self, items: list[str]) -> list[dict[str, Any]]:
        rows: list[dict[str, Any]] = []
        usable, pictures = [], []
        for item in items:
            sha256, _, file_name = item.partition(" ")
            row: dict[str, Any] = {"file_name": file_name, "shares": {}}
            rows.append(row)
            pixels = read_picture(self.files, self.engine.preprocessing, row, previews=False, white=self.white)
            if pixels is not None and row["sha256"] != sha256:
                row["problem"] = "it has changed since the scan"
            elif pixels is not None:
                usable.append(row)
                pictures.append(pixels)
        if pictures:
            inputs = dict(zip(self.modules, self.engine.run(np.stack(pictures)), strict=True))
            for place, row in enumerate(usable):
                self.share_out(row, {module: batch[place] for module, batch in inputs.items()})
        return rows

    def share_out(self, row: dict[str, Any], inputs: Mapping[str, np.ndarray]) -> None:
        """At the stored cells, since rounding may settle a near tie the other way this time."""
        for unit, (convolution, place) in self.makers.items():
            if peaks := self.peaks[unit].get(row["file_name"]):
                row["shares"][unit] = []
                for cell_row, cell_col, value in peaks.poles:
                    shares = convolution.contributions(place, inputs[convolution.module], cell_row, cell_col)
                    row["shares"][unit].append(shares)
                    total = shares.sum() + convolution.biases[place]
                    if not abs(total - value) <= TOLERANCE * (np.abs(shares).sum() + 1):
                        row["problem"] = f"the model now gives {total:.4g} at {unit}'s peak, not the stored {value:.4g}"

    def unit_table(self, unit: Unit, rows: list[dict[str, Any]]) -> pa.Table:
        """It describes the convolution too, so that publishing after a break need not load the model."""
        convolution, place = self.makers[unit]
        about = {name: getattr(convolution, name) for name in ("branch", "source_layer", "through")}
        about |= {"bias": float(convolution.biases[place]), "weights": convolution.weights[place].tolist()}
        columns = {"file_name": pa.array([row["file_name"] for row in rows], pa.string())}
        for number, pole in enumerate(POLES):
            columns[pole] = pa.array([row["shares"][unit][number] for row in rows], pa.list_(pa.float32()))
        return pa.table(columns, metadata={"about": json.dumps(about)})


def maker_of(unit: Unit, found: list[Convolution]) -> tuple[Convolution, int]:
    for convolution in found:
        if (place := convolution.place_of(unit.layer, unit.channel)) is not None:
            return convolution, place
    raise UserError(f"{unit.layer} is no convolution, so {unit} has no weighted inputs. Choose a unit such as 4e:55.")
