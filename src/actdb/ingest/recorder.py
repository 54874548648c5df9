"""Turning what a model gave into the record of each stored layer, through any SAE or directions."""

import copy
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from threading import Lock
from typing import Any

import torch
from torch import Tensor, nn

from actdb.errors import UserError
from actdb.ingest.bases.basis import Basis
from actdb.ingest.bases.encoding import encoded
from actdb.ingest.leaders import Leaders
from actdb.ingest.models.tap import extremes, with_maps
from actdb.ingest.recording import LEVELS, Dense, Record, Sparse


class Recorder:
    """`layers` are rows of the store's table of that name. Threads may share this."""

    def __init__(
        self, layers: Sequence[Mapping[str, Any]], bases: Sequence[Basis], leaders: Mapping[str, Leaders] | None = None
    ) -> None:
        self.layers, self.bases, self.leaders = layers, {basis.name: basis for basis in bases}, leaders or {}
        self.moved: dict[tuple[str, torch.device], Basis] = {}
        self.turn = Lock()

    def __call__(self, tapped: Mapping[str, Tensor]) -> list[list[Record]]:
        """The model's layers, each (inputs, positions, channels), to a record for each stored layer and input."""
        return [self.records(layer, self.values(layer["name"], tapped)) for layer in self.layers]

    def values(self, name: str, tapped: Mapping[str, Tensor]) -> Tensor:
        if name not in self.bases:
            return tapped[name]
        vectors = tapped[self.bases[name].source]
        basis = self.on_device(self.bases[name], vectors.device)
        with nullcontext() if basis.is_shareable else self.turn:
            return encoded(basis, vectors.flatten(0, 1)).unflatten(0, vectors.shape[:2])

    def on_device(self, basis: Basis, device: torch.device) -> Basis:
        if device.type == "cpu" or not isinstance(basis.coder, nn.Module):
            return basis
        with self.turn:
            if (basis.name, device) not in self.moved:
                self.moved[basis.name, device] = replace(basis, coder=copy.deepcopy(basis.coder).to(device))
        return self.moved[basis.name, device]

    def records(self, layer: Mapping[str, Any], values: Tensor) -> list[Record]:
        if layer["storage"] == "nonzeros":
            return [self.nonzeros(layer, each) for each in values]
        cells = values.transpose(1, 2).contiguous()
        if leaders := self.leaders.get(layer["name"]):
            return list(map(leaders, with_maps(cells).cpu().numpy()))
        found = extremes(cells)
        if "maps" not in layer["storage"]:
            return list(map(Dense, found.cpu().numpy()))
        highest, lowest = found[..., :1], found[..., 1:2]
        levels = (cells - lowest).div_(highest - lowest).mul_(LEVELS).nan_to_num_(0).round_().to(torch.uint8)
        return list(map(Dense, found.cpu().numpy(), levels.cpu().numpy(), strict=True))

    def nonzeros(self, layer: Mapping[str, Any], values: Tensor) -> Sparse:
        position, channel = values.nonzero(as_tuple=True)
        found = Sparse(*(each.cpu().numpy() for each in (channel.int(), position.int(), values[position, channel])))
        if (found.value < 0).any():
            raise UserError(
                f"{layer['name']} gives negative values, and an SAE's features are 0 or more. "
                "For signed units that are linear, use --directions."
            )
        return found
