"""Making an engine from a model in torch."""

import io
import warnings
from collections.abc import Sequence
from threading import Lock
from typing import Any

import numpy as np
import torch

from actdb.ingest.devices import choose_device, true_float32, within_memory
from actdb.ingest.models.engines import ONNX_RUNTIME, Engine, Run, onnx_run
from actdb.ingest.models.identity import Model
from actdb.ingest.models.layers import Layer, survey
from actdb.ingest.models.loading import load
from actdb.ingest.models.tap import Tap
from actdb.ingest.models.winograd import winograd_convolutions
from actdb.messages import say

GPU_BATCH = 64
CPU_BATCH = 8
TOLERANCE = 1e-4  # Of a layer's largest value: how far an exported graph may stray from torch.


def build_engine(
    model: Model, names: Sequence[str], device_name: str, eager: bool, inputs: bool = False
) -> tuple[Engine, bytes | None]:
    """The engine, and its ONNX graph if it has one."""
    device = choose_device(device_name)
    network = load(model)
    found = survey(network)
    layers = found.choose(names)
    tap = Tap(network, layers, inputs=inputs)
    rows = [layer_row(layer) for layer in layers]
    if device.type == "cpu" and not eager:
        try:
            if found.branches_on_values:
                raise ValueError("its code depends on the values that it computes")
            graph, run = export(tap)
            return Engine(run, 1, ONNX_RUNTIME, network.preprocessing, rows), graph
        except Exception as error:  # Whatever the reason, torch can still run it.
            reason = str(error).strip().partition("\n")[0][:120].rstrip(".")
            say(f"ONNX Runtime cannot take this model ({reason}), so it runs in eager torch, which is slower.")
    batch_size = 1 if found.branches_on_values else CPU_BATCH if device.type == "cpu" else GPU_BATCH
    runtime = f"eager torch on {device.type}"
    return Engine(EagerRun(tap, device), batch_size, runtime, network.preprocessing, rows), None


def layer_row(layer: Layer) -> dict[str, Any]:
    rows, cols = layer.grid.rows, layer.grid.cols
    return {
        "name": layer.name,
        "channels": layer.channels,
        "grid_rows": rows.cells,
        "grid_cols": cols.cells,
        "origin_x": cols.origin,
        "origin_y": rows.origin,
        "stride_x": cols.stride,
        "stride_y": rows.stride,
        "centres": layer.grid.centres,
    }


class EagerRun:
    """Threads take turns on the device, so one computes while the others decode. Only the reductions come back."""

    def __init__(self, tap: Tap, device: torch.device) -> None:
        with within_memory():
            self.tap = tap.to(device)
        self.device, self.turn, self.most_at_once = device, Lock(), GPU_BATCH

    def __call__(self, pixels: np.ndarray) -> list[np.ndarray]:
        """A batch that the device has no room for goes in halves, and so do all later ones."""
        with self.turn, true_float32(), within_memory():
            while True:
                try:
                    pieces = [self.run(piece) for piece in torch.from_numpy(pixels).split(self.most_at_once)]
                    return [np.concatenate(results) for results in zip(*pieces, strict=True)]
                except torch.OutOfMemoryError:
                    if (tried := min(self.most_at_once, len(pixels))) == 1:
                        raise
                    self.most_at_once = tried // 2

    def run(self, pixels: torch.Tensor) -> list[np.ndarray]:
        return [result.cpu().numpy() for result in self.tap(pixels.to(self.device))]


def export(tap: Tap) -> tuple[bytes, Run]:
    """Trace the model, and check the graph against torch on a picture that it was not traced with."""
    traced, unseen = tap.network.noise(1, seed=1), tap.network.noise(1, seed=2) // 2
    file = io.BytesIO()
    with torch.no_grad(), warnings.catch_warnings(action="ignore"):
        expected = tap(unseen)
        with winograd_convolutions(tap):
            tap(traced)
            # The tracing exporter takes a second where the newer one takes many.
            torch.onnx.export(tap, (traced,), file, input_names=["pixels"], dynamo=False)  # type: ignore[arg-type]
    graph = file.getvalue()
    run = onnx_run(graph)
    for got, wanted in zip(run(unseen.numpy()), expected, strict=True):
        values = wanted[..., :3].numpy()
        if not np.abs(got[..., :3] - values).max() <= TOLERANCE * np.abs(values).max():
            raise ValueError("its graph gives other values than torch")
    return graph, run
