"""Which layers a model reads only through a ReLU. There, and only there, a unit that stays below zero is dead."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any

from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils.weak import WeakIdKeyDictionary

from actdb.ingest.models.places import tensors_in

RELUS = {"relu", "relu6"}
CLAMPS = {"hardtanh": "min_val", "clamp": "min", "clamp_min": "min"}
# A ReLU does the same before any of these as after it.
KEEPS_SIGNS = {
    *("cat", "concat", "clone", "contiguous", "dropout", "dropout2d", "max_pool2d"),
    *("flatten", "permute", "reshape", "transpose", "view"),
}


class ReluTracker(TorchFunctionMode):
    def __init__(self) -> None:
        super().__init__()
        self.watched = WeakIdKeyDictionary()  # A tensor to the layers whose values it holds.
        self.rectified: set[Hashable] = set()
        self.read_otherwise: set[Hashable] = set()

    def watch(self, tensor: Tensor, *layers: Hashable) -> None:
        self.watched.setdefault(tensor, set()).update(layers)

    def feeds_relu(self, layer: Hashable) -> bool:
        return layer in self.rectified and layer not in self.read_otherwise

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        result = func(*args, **kwargs)
        layers = {layer for tensor in tensors_in([args, kwargs]) for layer in self.watched.get(tensor, ())}
        name = getattr(func, "__name__", "").rstrip("_")
        for output in tensors_in(result) if layers else ():
            if name in KEEPS_SIGNS:
                self.watch(output, *layers)
            else:
                (self.rectified if is_relu(name, args, kwargs) else self.read_otherwise).update(layers)
                self.watched.pop(output, None)  # If it was made in place, the layer's values are gone from it.
        return result


def is_relu(name: str, args: Sequence[Any], kwargs: dict[str, Any]) -> bool:
    lowest = kwargs.get(CLAMPS[name], args[1] if len(args) > 1 else None) if name in CLAMPS else None
    return name in RELUS or (isinstance(lowest, int | float) and lowest == 0)
