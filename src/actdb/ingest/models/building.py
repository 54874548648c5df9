"""Making an engine from a model in torch."""

import copy
import io
import warnings
from collections.abc import Sequence
from threading import Lock
from typing import Any

import numpy as np
import torch

from actdb.errors import UserError
from actdb.ingest.devices import CheckedDevice, choose_device, is_close, true_float32, within_memory
from actdb.ingest.models.engines import ONNX_RUNTIME, Engine, Gives, Run, onnx_run
from actdb.ingest.models.experiments import mixes_pictures, respond, with_tested_places
from actdb.ingest.models.layers import Layer, survey
from actdb.ingest.models.loading import Network, load
from actdb.ingest.models.model import Model
from actdb.ingest.models.tap import Tap
from actdb.ingest.models.winograd import winograd_convolutions
from actdb.messages import say

GPU_BATCH = 64
CPU_BATCH = 8
TOLERANCE = 1e-4  # Of a layer's largest value: how far a graph or a GPU may stray from torch on the CPU.


def build_engine(
    model: Model, names: Sequence[str], device: str, eager: bool, gives: Gives = "extremes"
) -> tuple[Engine, bytes | None]:
    """The engine, and its ONNX graph if it has one."""
    is_cpu = choose_device(device).type == "cpu"
    network = load(model)
    found = survey(network)
    layers = found.choose(names)
    require_loaded(network, layers)
    response = respond(network)
    layers = with_tested_places(network, layers)
    for layer in layers:
        if layer.is_misplaced:
            say(f"The cells of {layer.name} do not follow a patch that is moved, so its peaks are kept with no place.")
    tap = Tap(network, layers, gives)
    described = network.preprocessing, [layer_row(layer) for layer in layers], response

    def exported() -> tuple[bytes, Run] | None:
        try:
            if found.branches_on_values:
                raise ValueError("its code depends on the values that it computes")
            return export(tap)
        except Exception as error:  # Whatever the reason, torch can still run it.
            reason = str(error).strip().partition("\n")[0][:120].rstrip(".")
            say(f"ONNX Runtime cannot take this model ({reason}), so it runs in eager torch, which is slower.")
            return None

    if is_cpu and not eager and (made := exported()):
        return Engine(made[1], 1, lambda: ONNX_RUNTIME, *described), made[0]
    alone = found.branches_on_values or mixes_pictures(network, layers)

    def on_device(chosen: torch.device) -> Run:
        return EagerRun(tap if chosen.type == "cpu" else copy.deepcopy(tap), chosen)

    run = CheckedDevice(device, on_device, lambda got, right: agree(got, right, gives))
    batch_size = 1 if alone else CPU_BATCH if is_cpu else GPU_BATCH
    return Engine(run, batch_size, lambda: f"eager torch on {run.device.type}", *described), None


def require_loaded(network: Network, layers: Sequence[Layer]) -> None:
    """With NaN in each tensor that the weights file lacked, a layer that uses any of them shows it."""
    if not network.gaps.names:
        return
    marked = copy.deepcopy(network)
    tensors = marked.module.state_dict()
    with torch.no_grad():
        for name in network.gaps.names:
            tensors[name].fill_(torch.nan)
        results = Tap(marked, layers)(network.noise(1))
    for layer, result in zip(layers, results, strict=True):
        if result.isnan().any():
            raise UserError(
                f"{layer.name} needs weights that the file does not supply. {network.gaps.reason}. "
                "Name the model that was trained, or a function that builds it, as --model module:function."
            )


def agree(results: Sequence[np.ndarray], right: Sequence[np.ndarray], gives: Gives = "extremes") -> bool:
    """Of extremes only the values are compared, since rounding may settle a near tie of places either way."""
    kept = 3 if gives in ("extremes", "maps") else None
    pairs = ((a[..., :kept], b[..., :kept]) for a, b in zip(results, right, strict=True))
    return all(is_close(got, wanted, TOLERANCE) for got, wanted in pairs)


def layer_row(layer: Layer) -> dict[str, Any]:
    grid = layer.stored_grid
    return {
        "name": layer.name,
        "channels": layer.channels,
        "grid_rows": grid.rows.cells,
        "grid_cols": grid.cols.cells,
        "origin_x": grid.cols.origin,
        "origin_y": grid.rows.origin,
        "stride_x": grid.cols.stride,
        "stride_y": grid.rows.stride,
        "centres": grid.centres,
        "feeds_relu": layer.feeds_relu,
        "storage": "peaks",
    }


class EagerRun:
    """Threads take turns on the device, so one computes while the others decode. Only the reductions come back."""

    def __init__(self, tap: Tap, device: torch.device) -> None:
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
    if not agree(run(unseen.numpy()), [values.numpy() for values in expected], tap.gives):
        raise ValueError("its graph gives other values than torch")
    return graph, run
