"""Fitting a checkpoint's tensors to a module, which may have another head or none."""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from actdb.errors import UserError


@dataclass(frozen=True)
class Gaps:
    """The module's tensors that a file did not supply. They are zero, and no layer that uses one may be scanned."""

    names: tuple[str, ...] = ()
    file: str = ""  # Its name and some of its keys, for a message.


def load_tensors(module: nn.Module, tensors: Mapping[str, Tensor], file_name: str) -> Gaps:
    own = module.state_dict()
    described = f"{file_name}, whose {len(tensors):,} tensors have names such as {', '.join(list(tensors)[:4])}"
    prefix = find_prefix(tensors, own, described)
    given = {name.removeprefix(prefix): tensor for name, tensor in tensors.items() if name.startswith(prefix)}
    # A part for which the file has more tensors is not the part that was trained: a deeper stage, or another head.
    parts = {f"{name}." for name, _ in module.named_modules() if name}
    unlike = tuple(
        max(holders, key=len)
        for name in given.keys() - own.keys()
        if (holders := parts.intersection(prefixes_of(name)))
    )
    fitting = {
        name: given[name]
        for name in own
        if name in given and given[name].shape == own[name].shape and not name.startswith(unlike)
    }
    module.load_state_dict(fitting, strict=False)
    loaded = {own[name].data_ptr() for name in fitting}  # A tied tensor is saved under one of its names.
    gaps = [name for name, tensor in own.items() if tensor.is_floating_point() and tensor.data_ptr() not in loaded]
    with torch.no_grad():
        for name in gaps:
            own[name].zero_()
    return Gaps(tuple(gaps), described)


def prefixes_of(name: str) -> list[str]:
    return ["", *(name[: place + 1] for place, letter in enumerate(name) if letter == ".")]


def find_prefix(names: Collection[str], own: Collection[str], file: str) -> str:
    """What a training wrapper put before the module's own names, such as "model." or "backbone."."""
    matches = Counter(prefix for name in names for prefix in prefixes_of(name) if name.removeprefix(prefix) in own)
    if not matches:
        raise UserError(f"This model does not fit {file}. Its own are named like {', '.join(list(own)[:4])}.")
    best = sorted(prefix for prefix, count in matches.items() if count == max(matches.values()))
    if best[0] and best[1:]:
        raise UserError(
            f"There is more than one such model in {file}: under {' and under '.join(best[:3])} "
            "Save the state dict of the one that you mean in a file of its own."
        )
    return best[0]
