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
    reason: str = ""  # For a message.


def load_tensors(module: nn.Module, tensors: Mapping[str, Tensor], file_name: str) -> Gaps:
    own = module.state_dict()
    described = f"{file_name}, whose {len(tensors):,} tensors have names such as {', '.join(list(tensors)[:4])}"
    prefix = find_prefix(tensors, own, described)
    given = {name.removeprefix(prefix): tensor for name, tensor in tensors.items() if name.startswith(prefix)}
    # A part for which the file has more tensors is not the part that was trained: a deeper stage, or another head.
    parts = {f"{name}." for name, _ in module.named_modules() if name}
    extras = sorted(name for name in given.keys() - own.keys() if parts.intersection(prefixes_of(name)))
    unlike = tuple(max(parts.intersection(prefixes_of(name)), key=len) for name in extras)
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
    if not gaps:
        return Gaps()
    if extra := next((name for name, part in zip(extras, unlike, strict=True) if gaps[0].startswith(part)), None):
        reason = f"{file_name} has {extra}, which this model lacks, so it is from another architecture"
    elif gaps[0] in given:
        reason = (
            f"{gaps[0]} is {list(given[gaps[0]].shape)} in {file_name}, and {list(own[gaps[0]].shape)} in this model"
        )
    else:
        reason = f"There is no {gaps[0]} in {described}"
    return Gaps(tuple(gaps), reason)


def prefixes_of(name: str) -> list[str]:
    return ["", *(name[: place + 1] for place, letter in enumerate(name) if letter == ".")]


def find_prefix(names: Collection[str], own: Collection[str], file: str) -> str:
    """What a training wrapper put before the module's own names, such as "model." or "backbone."."""
    matches = Counter(prefix for name in names for prefix in prefixes_of(name) if name.removeprefix(prefix) in own)
    best = sorted(prefix for prefix, count in matches.items() if count == max(matches.values()))
    if not best or (best[0] and best[1:] and 2 * matches[best[0]] < len(own)):
        raise UserError(f"This model does not fit {file}. Its own are named like {', '.join(list(own)[:4])}.")
    if best[0] and best[1:]:
        raise UserError(
            f"There is more than one such model in {file}: under {' and under '.join(best[:3])} "
            "Save the state dict of the one that you mean in a file of its own."
        )
    return best[0]
