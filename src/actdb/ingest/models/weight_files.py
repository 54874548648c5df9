"""Reading the tensors of a weights file or a training checkpoint, without running any code that it holds."""

import pickle
import re
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor

from actdb.errors import UserError
from actdb.messages import say

# All that a saved state dict names, apart from its storages, which torch looks up itself.
STATE_DICT_NAMES = {
    ("collections", "OrderedDict"),
    *(("torch._utils", name) for name in ("_rebuild_tensor", "_rebuild_tensor_v2", "_rebuild_parameter")),
}
MODEL_KEYS = ("state_dict", "model_state_dict", "model")  # Where a checkpoint keeps the model, beside any other copies.
WRAPPERS = re.compile(r"^(module\.)+|(?<![^.])_orig_mod\.")  # DataParallel's and torch.compile's.
DEEPEST = 3


class Inert:
    """Stands for whatever else a checkpoint names, such as its settings' class, and does nothing."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        pass

    def ignore(self, *arguments: Any) -> None:
        pass

    __call__ = __setstate__ = __setitem__ = append = extend = add = ignore


class StateDictUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if (module, name) in STATE_DICT_NAMES:
            return super().find_class(module, name)
        return type("Inert", (Inert,), {})  # A class of its own, since a pickle can set attributes on it.


def read_tensors(path: Path) -> dict[str, Tensor]:
    """By their full names, in which a dict that holds others is one more dotted part."""
    try:
        held = read_file(path)
        if key := next((key for key in MODEL_KEYS if isinstance(held.get(key), Mapping)), None):
            if averaged := [other for other in held if re.search(r"(^|_)ema($|_)", str(other))]:
                say(f"Taking {key} from {path.name}. To scan {averaged[0]}, save that in a file of its own.")
            held = held[key]
        tensors = {WRAPPERS.sub("", name): tensor for name, tensor in flattened(held)}
    except Exception:  # Each format fails in its own way.
        tensors = {}
    if not tensors:
        raise UserError(
            f"{path} is not a .safetensors file or a .pth of plain tensors. If it holds pickled code, actdb will "
            "not run it: save model.state_dict() instead."
        )
    return tensors


def flattened(held: Mapping[Any, Any], prefix: str = "", depth: int = 0) -> Iterator[tuple[str, Tensor]]:
    for key, value in held.items():
        if isinstance(value, Tensor):
            yield f"{prefix}{key}", value
        elif isinstance(value, Mapping) and depth < DEEPEST:
            yield from flattened(value, f"{prefix}{key}.", depth + 1)


def read_file(path: Path) -> Any:
    if path.suffix.lower() == ".safetensors":
        from safetensors.torch import load_file

        return load_file(path)
    if zipfile.is_zipfile(path) and not torch.serialization.get_unsafe_globals_in_checkpoint(path):
        return torch.load(path, map_location="cpu", weights_only=True)
    # weights_only refuses a checkpoint with other objects in it, and the old format in which inception5h was published.
    restricted = SimpleNamespace(
        __name__=__name__,
        Unpickler=StateDictUnpickler,
        load=lambda file, **options: StateDictUnpickler(file, **options).load(),
    )
    return torch.load(path, map_location="cpu", weights_only=False, pickle_module=restricted)
