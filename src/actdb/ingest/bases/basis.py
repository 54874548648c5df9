"""A way of turning one layer's vectors into the units of another."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

if TYPE_CHECKING:
    from torch import Tensor

MOST_UNITS = 2**21
UNKNOWN = "unknown"  # The target of a transcoder that does not say what it was trained to give.


@dataclass
class Basis:
    """`coder` has an `encode`, from (positions, channels) to (positions, units), and perhaps a `decode`.

    `source` is the layer that it reads, and `target` the one that it reconstructs, which differ for a transcoder.
    `directions` has a row for each unit, in the target's space. The last few fields are what it was trained on.
    """

    kind: Literal["sae", "directions"]
    name: str
    location: str | None
    sha256: str
    coder: Any = field(repr=False)
    source: str = ""
    target: str = ""
    reads: int | None = None
    units: int | None = None
    directions: Tensor | None = field(default=None, repr=False)
    unit_names: Sequence[str] = field(default=(), repr=False)
    is_shareable: bool = True  # Whether threads may encode at once.
    model: str | None = None
    context: int | None = None
    bos: bool | None = None
    is_centred: bool | None = None  # Whether each vector had its mean taken off. None if it does not say.

    def row(self) -> dict[str, Any]:
        """For the store's table bases."""
        found = {"layer": self.name, "basis": self.kind, "source_layer": self.source}
        return found | {"location": self.location, "sha256": self.sha256}

    def layer_row(self, source: Mapping[str, Any], dense_storage: str) -> dict[str, Any]:
        """For the store's table layers, given the row of the layer that it reads."""
        storage = "nonzeros" if self.kind == "sae" else dense_storage
        return {**source, "name": self.name, "channels": self.units, "feeds_relu": False, "storage": storage}


def sources_of(layers: Iterable[str], bases: Iterable[Basis]) -> list[str]:
    """The model's own layers that some stored ones are made from."""
    sources = {basis.name: basis.source for basis in bases}
    return list(dict.fromkeys(sources.get(layer, layer) for layer in layers))


def tensors_sha256(tensors: Mapping[str, Tensor], settings: Any = None) -> str:
    digest = hashlib.sha256(ascii(settings).encode())
    for name, tensor in sorted(tensors.items()):
        digest.update(ascii((name, tuple(tensor.shape))).encode())
        digest.update(tensor.detach().cpu().float().contiguous().numpy().data)
    return digest.hexdigest()
