"""A language model cut off after the last layer wanted, giving each layer's vector for every token."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from socket import gethostname
from threading import local
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.hooks import RemovableHandle

from actdb.errors import UserError, nearest
from actdb.ingest.models.experiments import summary
from actdb.ingest.models.language import Checkpoint
from actdb.ingest.models.language_loading import boot_bridge, load_causal
from actdb.ingest.models.places import tensors_in
from actdb.ingest.models.response import Response, first_difference
from actdb.ingest.models.tap import AllSeen
from actdb.layer_names import hook_names

NEURON_READERS = ("c_proj", "down_proj", "dense_4h_to_h", "fc2", "fc_out", "w2")  # An MLP's last matrix, by family.
NOT_MLP = re.compile("att|expert|mixer")
INPUT = ".input"  # After a module's name, it means what the module reads.

Site = tuple[nn.Module, bool]  # A module, and whether the layer is its input.


def blocks_path(model: Any) -> str:
    """Where the list of a model's blocks is."""
    count = model.config.get_text_config().num_hidden_layers
    lists = (name for name, part in model.named_modules() if isinstance(part, nn.ModuleList) and len(part) == count)
    return next((name for name in lists if "vision" not in name), "")


def usual_sites(model: Any) -> dict[str, Site]:
    """The residual stream and the neurons, in the order that they run."""
    sites: dict[str, Site] = {}
    blocks = model.get_submodule(path) if (path := blocks_path(model)) else []
    for number, block in enumerate(blocks):
        sites[f"resid{number}"] = block, True
        readers = [
            module
            for name, module in block.named_modules()
            if name.rpartition(".")[2] in NEURON_READERS and not NOT_MLP.search(name)
        ]
        if len(readers) == 1:
            sites[f"mlp{number}"] = readers[0], True
    return sites | ({f"resid{len(blocks)}": (blocks[-1], False)} if blocks else {})


def module_site(model: Any, name: str) -> Site | None:
    for root in (model, model.base_model):
        with suppress(AttributeError):
            return root.get_submodule(name.removesuffix(INPUT)), name.endswith(INPUT)
    return None


def bridge_site(bridge: Any, name: str) -> Site | None:
    hooks = [bridge.hook_dict[hook] for hook in (name, *hook_names(name)) if hook in bridge.hook_dict]
    return (hooks[0], False) if hooks else module_site(bridge.original_model, name)


def respond(model: Any, sites: dict[str, Site]) -> Response:
    """The residual stream for a few fixed tokens. The first is left out, since its huge values would hide the rest."""
    ids = torch.arange(11, 99, 11)[None] % model.get_input_embeddings().num_embeddings
    states = model.base_model(ids, use_cache=False, output_hidden_states=True).hidden_states if sites else ()
    return {f"resid{number}@1": summary(state[0, 1:]) for number, state in enumerate(states)}


class TextNetwork:
    """Threads may share this. TransformerLens is loaded only for a layer that the plain model cannot show."""

    def __init__(self, checkpoint: Checkpoint, layers: Sequence[str], precision: str = "float32") -> None:
        self.name, self.running = checkpoint.name, local()
        self.model = load_causal(checkpoint, precision)
        usual = usual_sites(self.model)
        self.response = respond(self.model, usual) if precision == "float32" else {}
        sites = {name: usual.get(name) or module_site(self.model, name) for name in layers if name}
        self.forward = partial(self.model, use_cache=False)
        self.is_bridged = any(site is None and ("hook" in name or not usual) for name, site in sites.items())
        if self.is_bridged:
            self.forward = self.model = None  # type: ignore[assignment]
            self.forward = self.model = boot_bridge(checkpoint, precision)
            sites, usual = {name: bridge_site(self.model, name) for name in layers}, usual | self.model.hook_dict
        self.sites: dict[str, Site] = {}
        for name in layers:
            if (site := sites.get(name)) is None:
                raise UserError(
                    f"{self.name} has no layer {name!r}. Nearest: {nearest(name, usual)}. "
                    "`actdb layers MODEL` lists them."
                )
            self.sites[name] = site
            self.hook(name, partial(self.keep, name))
        self.layers = tuple(layers)
        for module in self.model.modules():
            if type(module).__name__ in ("NewGELUActivation", "FastGELUActivation"):  # The same, in one step of eight.
                module.forward = partial(nn.functional.gelu, approximate="tanh")

    def require_response(self, expected: Response | None) -> None:
        """A library may have changed, and a cluster's worker may have other code under the same names."""
        if layer := first_difference(expected or {}, self.response):
            raise UserError(
                f"On {gethostname()}, {self.name} computes other values than it did, first in {layer}, though its "
                "weights are the same. Use the libraries that it had then, or scan into another index with --db."
            )

    def hook(self, name: str, see: Callable[[Any], Any]) -> RemovableHandle:
        """`see` is given what holds the layer's tensor, and may return that with another in its place."""
        module, is_input = self.sites[name]
        if is_input:
            return module.register_forward_pre_hook(lambda _, args, kwargs: see((args, kwargs)), with_kwargs=True)
        return module.register_forward_hook(lambda _, args, output: see(output))

    def keep(self, name: str, value: Any) -> None:
        if (found := getattr(self.running, "found", None)) is None:  # Someone has called the plain model.
            return
        found.setdefault(name, next(tensors_in(value)).clone())  # The model may go on to overwrite it.
        if len(found) == len(self.layers):
            raise AllSeen

    def __call__(self, ids: Tensor) -> dict[str, Tensor]:
        """Passages of one length to each layer's (passages, tokens, channels), in float32. Nothing is ever padded."""
        self.running.found = found = {}  # type: ignore[var-annotated]
        try:
            with suppress(AllSeen):
                self.forward(ids)
        finally:
            self.running.found = None
        for name in self.layers:
            if name not in found:
                raise UserError(f"{self.name} never reaches {name}. `actdb layers MODEL` lists the layers that it has.")
            if not has_token_vectors(found[name], ids):
                raise UserError(f"{name} does not give a vector for each token, so it cannot be scanned.")
        return {name: found[name].reshape(*ids.shape, -1).float() for name in self.layers}

    def widths(self) -> dict[str, int]:
        """Two lengths are tried, since at one an attention pattern may pass for a vector for each token."""
        self(torch.zeros(2, 3, dtype=torch.long))
        return {name: values.shape[2] for name, values in self(torch.zeros(2, 5, dtype=torch.long)).items()}


def has_token_vectors(values: Tensor, ids: Tensor) -> bool:
    """Some models put all of a batch's tokens in one row."""
    by_passage = values.ndim > 2 and values.shape[:2] == ids.shape
    return values.is_floating_point() and (by_passage or (values.ndim == 2 and len(values) == ids.numel()))
