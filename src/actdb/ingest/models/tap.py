"""A model cut off after the last layer wanted, giving each channel's extremes and mean."""

from collections.abc import Callable, Sequence
from contextlib import suppress

import torch
from torch import Tensor, nn

from actdb.errors import UserError
from actdb.ingest.models.layers import Layer, watching
from actdb.ingest.models.loading import Network


class AllSeen(BaseException):
    """Ends a forward pass. Not an Exception, so that the model's own code cannot swallow it."""


def extremes(cells: Tensor) -> Tensor:
    """(batch, channels, cells) to (batch, channels, 5): max, min, mean, the max's cell and the min's cell."""
    places = torch.stack([cells.argmax(2), cells.argmin(2)], 2)
    return torch.cat([cells.gather(2, places), cells.mean(2, keepdim=True), places.to(cells.dtype)], 2)


class Tap(nn.Module):
    """With `inputs`, it gives what each layer reads, whole, in place of its reduced output."""

    def __init__(
        self,
        network: Network,
        layers: Sequence[Layer],
        reduce: Callable[[Tensor], Tensor] = extremes,
        inputs: bool = False,
    ) -> None:
        super().__init__()
        self.model, self.network, self.reduce, self.inputs = network.module, network, reduce, inputs
        self.layers = {(layer.module, layer.call): layer for layer in layers}
        self.eval()

    def forward(self, pixels: Tensor) -> tuple[Tensor, ...]:
        """One result for each layer. `reduce` runs inside the hook, ahead of any in-place ReLU, and must copy."""
        results = {}

        def seen(module: str, call: int, output: Tensor | None) -> None:
            if output is not None and (layer := self.layers.get((module, call))):
                results[module, call] = output.clone() if self.inputs else self.reduce(layer.cells(output))
                if len(results) == len(self.layers):
                    raise AllSeen

        modules = {module: self.model.get_submodule(module) for module, _ in self.layers}
        with suppress(AllSeen), watching(modules, seen, self.inputs):
            self.network(pixels)
        for key, layer in self.layers.items():
            if key not in results:
                raise UserError(f"The model skips layer {layer.name} for some pictures. Choose one that always runs.")
        return tuple(results[key] for key in self.layers)
