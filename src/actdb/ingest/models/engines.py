"""Running a tapped model: ONNX Runtime on a CPU where it can, and otherwise eager torch."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any, Literal

import numpy as np

from actdb.geometry import Preprocessing
from actdb.ingest.models.model import Model
from actdb.ingest.models.onnx_runtime import cpu_session
from actdb.ingest.models.response import Response
from actdb.version import VERSION

ONNX_RUNTIME = "onnxruntime on cpu"

Gives = Literal["extremes", "maps", "vectors", "inputs"]
Run = Callable[[np.ndarray], Sequence[np.ndarray]]


@dataclass(frozen=True)
class Engine:
    """`run` takes (batch, height, width, 3) bytes and gives what a `Tap` does. Threads may share it.

    `layers` holds a row of the store's table of that name for each layer.
    """

    run: Run
    batch_size: int
    runtime: Callable[[], str]  # It changes if an accelerator fails.
    preprocessing: Preprocessing
    layers: list[dict[str, Any]]
    response: Response


def library_versions(model: Model) -> dict[str, str]:
    names = ["torch", "onnxruntime", "pillow", "duckdb", *({model.kind} & {"timm", "torchvision", "transformers"})]
    return {"actdb": VERSION} | {name: version(name) for name in names}


def onnx_run(graph: bytes) -> Run:
    session = cpu_session(graph)
    return lambda pixels: session.run(None, {"pixels": pixels})
