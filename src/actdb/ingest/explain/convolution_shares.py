"""The shard function of InceptionV1's exact attributions: each source's weight times its value, at each peak."""

import json
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from itertools import batched
from typing import Any

import numpy as np
import pyarrow as pa

from actdb.errors import UserError
from actdb.index.attributions import SHARES
from actdb.index.resolver import Unit
from actdb.ingest.devices import cores
from actdb.ingest.explain.tasks import Setting, Task, key_of, other_value, problems_table
from actdb.ingest.models.engine_cache import start_engine
from actdb.ingest.models.wiring import Convolution, convolutions
from actdb.ingest.parts import parquet
from actdb.ingest.recording import levels_of
from actdb.ingest.runner import Advance, Tables

TOLERANCE = 1e-3  # Of all the shares' sizes together: how far their sum may stray from the stored value.

Rows = list[dict[str, Any]]


class ConvolutionShares:
    def __init__(self, setting: Setting) -> None:
        self.setting, self.files = setting, setting.files()
        found = convolutions(setting.model)
        self.makers = {task.unit: maker_of(task.unit, found) for task in setting.tasks}
        self.modules = sorted({convolution.module for convolution, _ in self.makers.values()})
        self.engine = start_engine(setting.model, self.modules, setting.device, gives="inputs")

    def __call__(self, items: list[str], advance: Advance) -> Tables:
        problems: dict[int, str] = {}
        rows: dict[Unit, Rows] = {unit: [] for unit in self.makers}

        def attribute(keys: tuple[int, ...]) -> None:
            read = ((key, self.setting.pixels(key, self.files, self.engine.preprocessing, problems)) for key in keys)
            if pictures := {key: pixels for key, pixels in read if pixels is not None}:
                outputs = self.engine.run(np.stack(list(pictures.values())))
                for key, *inputs in zip(pictures, *outputs, strict=True):
                    for task in self.setting.tasks:
                        rows[task.unit] += self.shares(
                            task, key, dict(zip(self.modules, inputs, strict=True)), problems
                        )
            advance(len(keys))

        with ThreadPoolExecutor(cores()) as pool:
            list(pool.map(attribute, batched(map(key_of, items), self.engine.batch_size, strict=False)))
        tables = {str(unit): shares_table(found, self.about(unit), problems) for unit, found in rows.items()}
        return tables | {"problems": problems_table(problems)}

    def shares(self, task: Task, key: int, inputs: Mapping[str, np.ndarray], problems: dict[int, str]) -> Rows:
        """At the stored cells, since rounding may settle a near tie the other way this time."""
        (convolution, place), rows = self.makers[task.unit], []
        read = inputs[convolution.module]
        levels = levels_of(convolution.map(place, read).ravel()).tobytes() if key in task.peaks else None
        for peak in task.peaks.get(key, ()):
            shares = convolution.contributions(place, read, *divmod(peak.position, task.layer["grid_cols"]))
            total = shares.sum() + convolution.biases[place]
            if not abs(total - peak.value) <= TOLERANCE * (np.abs(shares).sum() + 1):
                problems[key] = other_value(task, peak, total)
            rows.append({"input_key": key, "is_max": peak.is_max, "shares": shares, "levels": levels})
        return rows

    def about(self, unit: Unit) -> dict[str, Any]:
        convolution, place = self.makers[unit]
        about = {name: getattr(convolution, name) for name in ("branch", "source_layer", "through")}
        return about | {"bias": float(convolution.biases[place]), "weights": convolution.weights[place].tolist()}


def shares_table(rows: Rows, about: Mapping[str, Any], problems: Mapping[int, str]) -> bytes:
    """`about` is the unit's row of attributed_units, so that publishing after a break need not load the model."""
    kept = sorted((row for row in rows if row["input_key"] not in problems), key=lambda row: row["input_key"])
    return parquet(pa.Table.from_pylist(kept, SHARES.with_metadata({"about": json.dumps(about)})))


def maker_of(unit: Unit, found: list[Convolution]) -> tuple[Convolution, int]:
    for convolution in found:
        if (place := convolution.place_of(unit.layer, unit.channel)) is not None:
            return convolution, place
    raise UserError(f"{unit.layer} is no convolution, so {unit} has no weighted inputs. Name a layer with --from.")
