"""Reading the tensors of a weights file, without running any code that it holds."""

import pickle
import zipfile
from collections.abc import Mapping
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor

from actdb.errors import UserError

# All that a saved state dict names, apart from its storages, which torch looks up itself.
STATE_DICT_NAMES = {
    ("collections", "OrderedDict"),
    *(("torch._utils", name) for name in ("_rebuild_tensor", "_rebuild_tensor_v2", "_rebuild_parameter")),
}


class StateDictUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if (module, name) not in STATE_DICT_NAMES:
            raise pickle.UnpicklingError(f"{module}.{name} is no part of a state dict")
        return super().find_class(module, name)


def read_tensors(path: Path) -> Mapping[str, Tensor]:
    try:
        tensors = read_file(path)
        tensors = tensors.get("state_dict", tensors)
        return {name: tensor for name, tensor in tensors.items() if isinstance(tensor, Tensor)}
    except Exception:  # Each format fails in its own way.
        raise UserError(
            f"{path} is not a .safetensors file or a .pth of plain tensors. If it holds pickled code, actdb will "
            "not run it: save model.state_dict() instead."
        ) from None


def read_file(path: Path) -> Any:
    if path.suffix.lower() == ".safetensors":
        from safetensors.torch import load_file

        return load_file(path)
    if zipfile.is_zipfile(path):
        return torch.load(path, map_location="cpu", weights_only=True)
    # weights_only refuses the format from before torch 1.6, in which inception5h was published.
    restricted = SimpleNamespace(
        __name__=__name__,
        Unpickler=StateDictUnpickler,
        load=lambda file, **options: StateDictUnpickler(file, **options).load(),
    )
    return torch.load(path, map_location="cpu", weights_only=False, pickle_module=restricted)
