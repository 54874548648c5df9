"""What is to be found out about each unit, and with what. All of it is sent to a cluster's workers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from actdb.geometry import Preprocessing
from actdb.index.attributions import Input, Peak
from actdb.index.resolver import Unit
from actdb.ingest.bases.basis import Basis
from actdb.ingest.parts import parquet
from actdb.ingest.scanner import read_picture
from actdb.pictures import FULL_RANGE, PictureFiles

CHANGED = "it has changed since the scan"
PROBLEMS = pa.schema([("input_key", pa.int32()), ("problem", pa.string())])


@dataclass(frozen=True)
class Task:
    """`source` is None for InceptionV1's exact attributions, and empty for whichever layer comes before the unit's."""

    unit: Unit
    layer: Mapping[str, Any]  # Its row in the store.
    source: str | None
    replaces: bool  # Whether it has attributions from another source.
    peaks: Mapping[int, Sequence[Peak]]  # Those to attribute, by input.
    top: Sequence[Peak]  # The strongest few at the max pole.
    silenced: Mapping[int, Peak]  # Empty if its effects are up to date.

    @property
    def keeps_maps(self) -> bool:
        return bool(self.layer["storage"] == "peaks" and self.layer["centres"] != "none")


@dataclass(frozen=True)
class Setting:
    """`scan` is its row in the store, and `model` a vision model or a language model's checkpoint."""

    scan: dict[str, Any]
    model: Any
    bases: Mapping[str, Basis]
    inputs: Mapping[int, Input]
    tasks: Sequence[Task]
    device: str

    def pixels(
        self, key: int, files: PictureFiles, preprocessing: Preprocessing, problems: dict[int, str]
    ) -> np.ndarray | None:
        row = {"file_name": self.inputs[key].name}
        pixels = read_picture(files, preprocessing, row, previews=False, white=self.scan["white"] or FULL_RANGE)
        if pixels is None or row["sha256"] != self.inputs[key].sha256:
            problems[key] = row.get("problem", CHANGED)
            return None
        return pixels

    def files(self) -> PictureFiles:
        return PictureFiles(Path(self.scan["root"]))


def item_of(key: int, given: Input) -> str:
    return f"{key} {given.sha256}"


def key_of(item: str) -> int:
    return int(item.partition(" ")[0])


def other_value(task: Task, peak: Peak, value: float) -> str:
    return f"the model now gives {value:.4g} at {task.unit}'s peak, not the stored {peak.value:.4g}"


def problems_table(problems: Mapping[int, str]) -> bytes:
    return parquet(pa.table([list(problems), list(problems.values())], schema=PROBLEMS))
