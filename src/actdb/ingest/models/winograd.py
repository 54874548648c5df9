"""3x3 convolutions by Winograd's F(4x4, 3x3), which needs a quarter of the multiplications.

ONNX Runtime has no such kernel, but it is three matrix products. The method is from Lavin and Gray, "Fast Algorithms
for Convolutional Neural Networks" (2016).
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, partial

import torch
from torch import Tensor, nn
from torch.nn import functional

TILE = 4
PATCH = TILE + 2
FEWEST_PIXELS = 28 * 28  # On a smaller grid, reading the fourfold weights costs more than is saved.
FEWEST_WEIGHTS = 64 * 128  # With fewer channels, the transforms do.
CHANNELS_AT_ONCE = 64  # Their products stay in cache until they have been transformed back.
POINTS = (0, 0.625, -0.625, 1.5, -1.5)  # These round about as little as a direct float32 convolution does.


def transforms() -> tuple[Tensor, Tensor, Tensor]:
    """The input, kernel and output transforms in two dimensions: Toom-Cook at POINTS and infinity."""

    def powers(count: int) -> Tensor:
        finite = torch.tensor(POINTS, dtype=torch.float64)[:, None] ** torch.arange(count)
        return torch.cat([finite, torch.eye(count, dtype=torch.float64)[-1:]])

    inputs, kernel, outputs = (m.contiguous() for m in (powers(PATCH).inverse().T, powers(3), powers(TILE).T))
    return torch.kron(inputs, inputs), torch.kron(kernel, kernel), torch.kron(outputs, outputs)


class Winograd:
    """Stands in for a 3x3 convolution of stride 1 and padding 1, for one picture of one size."""

    def __init__(self, conv: nn.Conv2d, height: int, width: int) -> None:
        inputs, kernel, outputs = transforms()
        self.size = height, width
        self.channels = conv.in_channels
        self.inputs, self.outputs = inputs.float(), outputs.float()
        weight = torch.einsum("pq,oiq->pio", kernel, conv.weight.detach().double().flatten(2)).float()
        self.weights = [some.contiguous() for some in weight.split(CHANNELS_AT_ONCE, 2)]
        self.bias = None if conv.bias is None else conv.bias.detach()[:, None, None]

        # Both reshuffles move whole pixels, so they are plain copies. The pixel after the last is the zero padding.
        rows, cols = -(-height // TILE), -(-width // TILE)
        padding = (1, cols * TILE + 1 - width, 1, rows * TILE + 1 - height)
        pixels = functional.pad(torch.arange(height * width).view(height, width), padding, value=height * width)
        self.to_patches = pixels.unfold(0, PATCH, TILE).unfold(1, PATCH, TILE).permute(2, 3, 0, 1).flatten()
        tiled = torch.arange(TILE * TILE * rows * cols).view(TILE, TILE, rows, cols).permute(2, 0, 3, 1)
        self.from_tiles = tiled.reshape(rows * TILE, cols * TILE)[:height, :width].flatten()

    def __call__(self, x: Tensor) -> Tensor:
        pixels = torch.cat([x.reshape(self.channels, -1).t(), torch.zeros(1, self.channels)])
        patches = self.inputs @ pixels.index_select(0, self.to_patches).view(PATCH * PATCH, -1)
        patches = patches.view(PATCH * PATCH, -1, self.channels)
        y = torch.cat([self.convolved(patches, weight) for weight in self.weights]).reshape(1, -1, *self.size)
        return y if self.bias is None else y + self.bias

    def convolved(self, patches: Tensor, weight: Tensor) -> Tensor:
        """Some of the output's channels, by its pixels."""
        tiles = self.outputs @ (patches @ weight).view(PATCH * PATCH, -1)
        return tiles.view(-1, int(weight.shape[2])).index_select(0, self.from_tiles).t()


@contextmanager
def winograd_convolutions(model: nn.Module) -> Iterator[None]:
    """Reroute the convolutions that gain. Run the model once before tracing it, to prepare their weights."""
    prepared = cache(Winograd)

    def forward(conv: nn.Conv2d, x: Tensor) -> Tensor:
        height, width = int(x.shape[-2]), int(x.shape[-1])
        if height * width < FEWEST_PIXELS or int(x.numel()) != conv.in_channels * height * width:
            return nn.Conv2d.forward(conv, x)
        return prepared(conv, height, width)(x)

    convs = [
        conv
        for conv in model.modules()
        if type(conv) is nn.Conv2d
        and (conv.kernel_size, conv.stride, conv.padding, conv.dilation) == ((3, 3), (1, 1), (1, 1), (1, 1))
        and (conv.groups, conv.padding_mode) == (1, "zeros")
        and conv.in_channels * conv.out_channels >= FEWEST_WEIGHTS
    ]
    for conv in convs:
        vars(conv)["forward"] = partial(forward, conv)
    try:
        yield
    finally:
        for conv in convs:
            del vars(conv)["forward"]
