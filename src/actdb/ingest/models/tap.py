"""A model cut off after the last layer wanted, giving each channel's extremes and mean."""

from collections.abc import Sequence
from contextlib import suppress

import torch
from torch import Tensor, nn

from actdb.errors import UserError
from actdb.ingest.models.engines import Gives
from actdb.ingest.models.layers import Layer, watching
from actdb.ingest.models.loading import Network


class AllSeen(BaseException):
    """Ends a forward pass. Not an Exception, so that the model's own code cannot swallow it."""


def extremes(cells: Tensor) -> Tensor:
    """(batch, channels, cells) to (batch, channels, 5): max, min, mean, the max's cell and the min's cell."""
    places = torch.stack([cells.argmax(2), cells.argmin(2)], 2)
    return torch.cat([cells.gather(2, places), cells.mean(2, keepdim=True), places.to(cells.dtype)], 2)


def with_maps(cells: Tensor) -> Tensor:
    """The five of `extremes`, and then every cell."""
    return torch.cat([extremes(cells), cells], 2)


def vectors(cells: Tensor) -> Tensor:
    """(batch, channels, cells) to a copy as (batch, cells, channels)."""
    return cells.transpose(1, 2).clone(memory_format=torch.contiguous_format)


class Tap(nn.Module):
    """It gives each layer's `extremes`, those and its `maps`, its `vectors`, or its `inputs`: all that it reads."""

    def __init__(self, network: Network, layers: Sequence[Layer], gives: Gives = "extremes") -> None:
        super().__init__()
        self.model, self.network, self.gives = network.module, network, gives
        self.layers = {(layer.module, layer.call): layer for layer in layers}
        self.eval()

    def forward(self, pixels: Tensor) -> tuple[Tensor, ...]:
        """One result for each layer. Each is copied inside the hook, ahead of any in-place ReLU."""
        results, inputs = {}, self.gives == "inputs"
        reduce = {"vectors": vectors, "maps": with_maps}.get(self.gives, extremes)

        def seen(module: str, call: int, output: Tensor | None) -> None:
            if output is not None and (layer := self.layers.get((module, call))):
                results[module, call] = output.clone() if inputs else reduce(layer.cells(output))
                if len(results) == len(self.layers):
                    raise AllSeen

        modules = {module: self.model.get_submodule(module) for module, _ in self.layers}
        with suppress(AllSeen), watching(modules, seen, inputs):
            self.network(pixels)
        for key, layer in self.layers.items():
            if key not in results:
                raise UserError(f"The model skips layer {layer.name} for some pictures. Choose one that always runs.")
        return tuple(results[key] for key in self.layers)
