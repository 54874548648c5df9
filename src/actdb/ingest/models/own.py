"""A model that comes as the user's own Python code: a factory function, or a module already built."""

import copy
import hashlib
import inspect
import re
import sys
from contextlib import suppress
from dataclasses import asdict
from importlib import import_module
from pathlib import Path
from typing import Any

import torch
from torch import nn

from actdb.errors import UserError
from actdb.files import fingerprint
from actdb.geometry import Preprocessing
from actdb.ingest.models.checkpoints import load_tensors
from actdb.ingest.models.experiments import respond
from actdb.ingest.models.loading import Network
from actdb.ingest.models.model import Model
from actdb.ingest.models.processors import own_preprocessing
from actdb.ingest.models.weight_files import read_tensors
from actdb.messages import counted

OTHER_SEED = 20_150_611  # One that no user's script will have set.


def identify_own(given: Any, weights: Path | None, preprocessing: Preprocessing | None, to_scan: bool) -> Model:
    source = given if isinstance(given, str) else None
    module, stated = module_and_preprocessing(call_factory(source) if source else given, source)
    gaps = load_tensors(module, read_tensors(weights), weights.name) if weights else None
    if source and to_scan and not weights:
        require_fixed_weights(module, source)
    preprocessing = preprocessing or stated or own_preprocessing(module)
    sha256 = tensors_sha256(module)
    code = fingerprint([architecture(module), sha256, asdict(preprocessing)])
    # On a copy, so that a model that keeps a state starts each later pass from the same one.
    response = respond(Network(copy.deepcopy(module), preprocessing)) if to_scan else None
    return Model(
        source or type(module).__name__,
        "python",
        source,
        sha256,
        code,
        weights,
        None,
        preprocessing,
        module,
        response,
        gaps,
    )


def module_and_preprocessing(made: Any, source: str | None) -> tuple[nn.Module, Preprocessing | None]:
    module, stated = made if isinstance(made, tuple) and len(made) == 2 else (made, None)
    if not isinstance(module, nn.Module) or not isinstance(stated, Preprocessing | None):
        raise UserError(
            f"{source or 'model'} must give a torch.nn.Module, or that and an actdb.Preprocessing, "
            f"not a {type(made).__name__}."
        )
    if isinstance(module, torch.jit.ScriptModule):
        raise UserError("A TorchScript module takes no hooks. Pass the module as it was before scripting.")
    # The caller's module keeps its mode, device and precision.
    return (module if source else copy.deepcopy(module)).cpu().float().eval(), stated


def require_fixed_weights(module: nn.Module, source: str) -> None:
    """Weights that change from one call of a factory to the next were never loaded: they are its random start."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(OTHER_SEED)
        again = module_and_preprocessing(call_factory(source), source)[0].state_dict()
    tensors = {name: tensor for name, tensor in module.state_dict().items() if isinstance(tensor, torch.Tensor)}
    if drawn := [name for name, tensor in tensors.items() if name not in again or not is_same(tensor, again[name])]:
        raise UserError(
            f"{source} gives an untrained network: {counted(len(drawn), 'tensor')} of it, such as {drawn[0]}, "
            "came out otherwise when it was called again. Pass its trained weights with --weights, or name a function "
            "that loads them. If you mean them to be random, call torch.manual_seed(0) inside that function."
        )


def is_same(one: torch.Tensor, other: torch.Tensor) -> bool:
    return torch.equal(one.nan_to_num(), other.nan_to_num())


def call_factory(source: str) -> Any:
    module_name, _, function = source.partition(":")
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))  # As `python -m` would have it.
    try:
        return getattr(import_module(module_name), function)()
    except Exception as error:
        raise UserError(f"Calling {source} with no arguments failed: {type(error).__name__}: {error}") from error


def tensors_sha256(module: nn.Module) -> str:
    digest = hashlib.sha256()
    for name, tensor in sorted(module.state_dict().items()):
        if isinstance(tensor, torch.Tensor):
            digest.update(f"{name}{list(tensor.shape)}".encode())
            digest.update(tensor.detach().contiguous().view(-1).view(torch.uint8).numpy().data)
    return digest.hexdigest()


def architecture(module: nn.Module) -> list[str]:
    """The structure, plain settings and the user's own source, as the same weights in other code give other values."""
    parts = [re.sub(r" at 0x[0-9a-fA-F]+", "", repr(module))]
    for part in module.modules():
        plain = {name: value for name, value in vars(part).items() if isinstance(value, bool | int | float | str)}
        parts.append(repr(sorted(item for item in plain.items() if not item[0].startswith("_"))))
    for kind in dict.fromkeys(type(part) for part in module.modules()):
        with suppress(OSError, TypeError):  # A class typed at a prompt has no source.
            if "site-packages" not in inspect.getfile(kind):
                parts.append(inspect.getsource(kind))
    return parts
