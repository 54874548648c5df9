"""A scan's model with its SAEs and directions, ready to run on the scan's own inputs and to be changed as it runs."""

import re
from collections.abc import Iterator
from itertools import batched, groupby

import numpy as np
import torch
from torch import Tensor

from actdb.errors import UserError
from actdb.ingest.bases.basis import Basis
from actdb.ingest.bases.encoding import encoded
from actdb.ingest.devices import choose_device
from actdb.ingest.explain.networks import Network, PassageNetwork, PictureNetwork
from actdb.ingest.explain.tasks import Setting, Task, key_of
from actdb.ingest.recorder import Recorder
from actdb.ingest.runner import Advance

CPU_BATCH, GPU_BATCH = 4, 16


class Bench:
    def __init__(self, setting: Setting, stops_at_peak: bool = False) -> None:
        """With `stops_at_peak`, a passage is run only as far as the peak to be silenced."""
        self.stops_at_peak = stops_at_peak
        self.setting, self.device = setting, choose_device(setting.device)
        self.bases = {name: Recorder([], []).on_device(basis, self.device) for name, basis in setting.bases.items()}
        self.network: Network
        if setting.scan["kind"] == "text":
            layers = [self.tapped(layer) for task in setting.tasks for layer in self.layers_of(task)]
            self.network = PassageNetwork(setting.model, setting.scan["preprocessing"], list(dict.fromkeys(layers)))
            self.network.network.require_response(setting.scan["response"])
        else:
            self.network, self.files = PictureNetwork(setting.model), setting.files()
        self.network.to(self.device)

    def layers_of(self, task: Task) -> list[str]:
        return [task.unit.layer, self.source(task)] if task.peaks else [task.unit.layer]

    def tapped(self, layer: str) -> str:
        """The model's own layer behind a name."""
        return self.bases[layer].source if layer in self.bases else layer

    def source(self, task: Task) -> str:
        layer = task.unit.layer
        if task.source or layer in self.bases:
            return task.source or self.tapped(layer)
        if self.setting.scan["kind"] != "text":
            assert isinstance(self.network, PictureNetwork)
            return self.network.earlier(layer)
        if (block := re.search(r"\d+", layer)) and (number := int(block[0]) - layer.startswith("resid")) >= 0:
            return f"resid{number}"
        raise UserError(f"No layer comes before {layer}. Name one that it reads with --from.")

    def units(self, layer: str, vectors: Tensor) -> Tensor:
        """(inputs, positions, channels) of `tapped(layer)`, to the same of the layer."""
        basis, vectors = self.bases.get(layer), vectors.float()
        return encoded(basis, vectors.flatten(0, 1)).unflatten(0, vectors.shape[:2]) if basis else vectors

    def batches(
        self, items: list[str], problems: dict[int, str], advance: Advance
    ) -> Iterator[tuple[list[int], Tensor]]:
        """The inputs of a batch have one shape. What cannot be read goes into `problems`."""
        size = CPU_BATCH if self.device.type == "cpu" else GPU_BATCH
        alone = isinstance(self.network, PictureNetwork) and self.network.is_alone
        for keys in batched(map(key_of, items), 1 if alone else size, strict=False):
            read = [(key, given) for key in keys if (given := self.read(key, problems)) is not None]
            for _, alike in groupby(read, lambda pair: pair[1].shape):
                found = dict(alike)
                yield list(found), torch.from_numpy(np.stack(list(found.values()))).to(self.device)
            advance(len(keys))

    def read(self, key: int, problems: dict[int, str]) -> np.ndarray | None:
        if isinstance(self.network, PassageNetwork):
            ids = self.network.ids(str(self.setting.inputs[key].text))
            if not self.stops_at_peak:
                return ids
            last = max(task.silenced[key].position for task in self.setting.tasks if key in task.silenced)
            return ids[: len(self.network.prefix) + last + 1]
        return self.setting.pixels(key, self.files, self.network.network.preprocessing, problems)


def can_write(basis: Basis) -> bool:
    """Whether it is known what an SAE's features add to the layer that it reads."""
    has_decoder = basis.directions is not None or hasattr(basis.coder, "decode")
    return basis.kind == "sae" and basis.target == basis.source and has_decoder


def written(basis: Basis, features: Tensor) -> Tensor:
    """Call it just after `Bench.units`, since an SAE may undo a normalisation that it remembers from there."""
    if hasattr(basis.coder, "decode") and not type(basis.coder).__module__.startswith("sparsify"):
        return torch.as_tensor(basis.coder.decode(features.flatten(0, 1))).unflatten(0, features.shape[:2])
    assert basis.directions is not None
    return features @ basis.directions.to(features)
