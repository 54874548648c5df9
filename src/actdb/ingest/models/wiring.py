"""InceptionV1's convolutions: which channels each one makes, what it reads, and what lies between."""

from dataclasses import dataclass

import numpy as np
from torch import nn

from actdb.ingest.models.inception import BLOCKS, POOLED_BEFORE
from actdb.ingest.models.loading import load
from actdb.ingest.models.model import Model

HALVING_POOL = "stride-2 max pool"
BRANCH_POOL = "3x3 max pool"
RESPONSE_NORM = "response norm"


@dataclass(frozen=True)
class Convolution:
    """It makes the channels of `layer` from `first_channel` on. Kernels are (channel, source channel, row, column)."""

    module: str
    layer: str
    first_channel: int
    source_layer: str
    through: str
    kernels: np.ndarray
    biases: np.ndarray
    stride: int
    padding: int

    @property
    def branch(self) -> str | None:
        return self.module.partition(".")[2] or None

    @property
    def weights(self) -> np.ndarray:
        """Each kernel's sum."""
        return np.asarray(self.kernels.sum((2, 3), dtype=np.float64), np.float32)

    def place_of(self, layer: str, channel: int) -> int | None:
        """Which of its channels a unit is, whether named by block or by branch. None if it makes no such unit."""
        place = channel - self.first_channel if layer == self.layer else channel if layer == self.module else -1
        return place if 0 <= place < len(self.biases) else None

    def map(self, place: int, inputs: np.ndarray) -> np.ndarray:
        """One of its channels at every cell."""
        kernel = self.kernels[place]
        taps = np.pad(np.tensordot(kernel, inputs, (0, 0)), [(0, 0)] * 2 + [(self.padding, self.padding)] * 2)
        rows, cols = (length - len(taps) + 1 for length in taps.shape[2:])
        shifted = (taps[row, col, row : row + rows, col : col + cols] for row, col in np.ndindex(taps.shape[:2]))
        return np.asarray(sum(shifted) + self.biases[place])[:: self.stride, :: self.stride]

    def contributions(self, place: int, inputs: np.ndarray, row: int, col: int) -> np.ndarray:
        """What each source channel adds to one of its channels at one cell. `inputs` is (source, row, column)."""
        top, left = row * self.stride - self.padding, col * self.stride - self.padding
        size = self.kernels.shape[-1]
        patch = inputs[:, max(top, 0) : top + size, max(left, 0) : left + size]
        kernel = self.kernels[place, :, max(-top, 0) :, max(-left, 0) :][:, : patch.shape[1], : patch.shape[2]]
        return np.asarray((patch * kernel).sum((1, 2)))


def convolutions(model: Model) -> list[Convolution]:
    network = load(model).module
    found: list[Convolution] = []

    def add(module: str, layer: str, source_layer: str, *steps: str) -> None:
        conv = network.get_submodule(module)
        assert isinstance(conv, nn.Conv2d) and conv.bias is not None
        first = sum(len(other.biases) for other in found if other.layer == layer)
        tensors = conv.weight.detach().numpy(), conv.bias.detach().numpy()
        through, window = ", ".join(steps) or "direct", (conv.stride[0], int(conv.padding[0]))
        found.append(Convolution(module, layer, first, source_layer, through, *tensors, *window))

    add("conv2d0", "conv2d0", "input")
    add("conv2d1", "conv2d1", "conv2d0", HALVING_POOL, RESPONSE_NORM)
    add("conv2d2", "conv2d2", "conv2d1")
    for source, block in zip(["conv2d2", *BLOCKS], BLOCKS, strict=False):
        steps = [RESPONSE_NORM] * (source == "conv2d2") + [HALVING_POOL] * (block in POOLED_BEFORE)
        add(f"{block}.1x1", block, source, *steps)
        for branch in (f"{block}.3x3", f"{block}.5x5"):
            bottleneck = f"{branch}_bottleneck"
            add(bottleneck, bottleneck, source, *steps)
            add(branch, block, bottleneck)
        add(f"{block}.pool_reduce", block, source, *steps, BRANCH_POOL)
    return found
