"""A whole model whose layers can be read and changed as it runs, for pictures and for text alike."""

import json
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from actdb.errors import UserError
from actdb.ingest.explain.classes import class_names, inception_classifier
from actdb.ingest.models.language import Checkpoint
from actdb.ingest.models.language_loading import load_tokenizer
from actdb.ingest.models.layers import survey
from actdb.ingest.models.loading import load
from actdb.ingest.models.model import Model
from actdb.ingest.models.places import tensors_in
from actdb.ingest.models.tap import AllSeen
from actdb.ingest.text.network import TextNetwork
from actdb.ingest.text.passages import Cutter
from actdb.ingest.text.readout import token_names

# It is given two views of a copy of a layer, each (inputs, positions, channels), and may write to either. The first has
# the positions that a scan stores. The second also has a vision transformer's class tokens.
Edit = Callable[[Tensor, Tensor], None]
Edits = Mapping[str, Edit]


def edited(value: Any, change: Callable[[Tensor], None]) -> Any:
    """A module's output or arguments, with a changed copy of their first tensor."""
    first = next(tensors_in(value))
    own = first.clone(memory_format=torch.contiguous_format)
    change(own)

    def swapped(item: Any) -> Any:
        if isinstance(item, dict):
            return type(item)(**{key: swapped(each) for key, each in item.items()})
        return type(item)(map(swapped, item)) if type(item) in (tuple, list) else own if item is first else item

    return swapped(value)


class PictureNetwork:
    """The layers that it runs are named as a scan names them."""

    def __init__(self, model: Model) -> None:
        self.model, self.network = model, load(model)
        self.module: nn.Module = self.network.module.requires_grad_(False)
        self.survey = survey(self.network)
        # Whether a picture's values could depend on the others in its batch.
        self.is_alone = self.survey.branches_on_values or any(module.training for module in self.module.modules())
        self.is_alone |= model.kind == "python"
        self.head = inception_classifier(model) if model.kind == "inception" else nn.Identity()

    def to(self, device: torch.device) -> None:
        self.module.to(device)
        self.head.to(device)

    def earlier(self, layer: str) -> str:
        """The last layer to finish before this one starts."""
        layers, [own] = list(self.survey.layers.values()), self.survey.choose([layer])
        before = [each for each in layers[: layers.index(own)] if not each.module.startswith(f"{own.module}.")]
        if not before or not own.module:
            raise UserError(f"No layer comes before {layer}. Name one that it reads with --from.")
        return before[-1].name

    def run(self, batch: Tensor, edits: Edits, whole: bool = False) -> Tensor | None:
        """With `whole`, the scores of its classes, as (inputs, 1, classes), if it has any."""
        calls: dict[str, int] = {}
        waiting, output = set(edits), None

        def hook_for(layer: Any) -> Callable[..., Any]:
            def change(own: Tensor) -> None:
                cells = layer.cells(own).transpose(1, 2)
                tokens = {"tokens": own, "tokens before batch": own.transpose(0, 1) if own.ndim > 1 else own}
                edits[layer.name](cells, tokens.get(layer.layout, cells))

            def hook(module: nn.Module, given: Any, result: Any) -> Any:
                calls[layer.name] = calls.get(layer.name, 0) + 1
                if calls[layer.name] != layer.call:
                    return None
                result = edited(result, change)
                waiting.discard(layer.name)
                if not waiting and not whole:
                    raise AllSeen
                return result

            return hook

        with ExitStack() as hooks, suppress(AllSeen):
            for layer in self.survey.choose(list(edits)):
                hooks.enter_context(self.module.get_submodule(layer.module).register_forward_hook(hook_for(layer)))
            output = self.head(self.network(batch))
        scores = getattr(output, "logits", output)
        return scores[:, None] if isinstance(scores, Tensor) and scores.ndim == 2 else None

    def outputs(self, count: int) -> list[str]:
        return class_names(self.model, self.module, count)


class PassageNetwork:
    def __init__(self, checkpoint: Checkpoint, preprocessing: str, layers: Sequence[str]) -> None:
        """`layers` are all that will be read or changed, since they decide how the model is loaded."""
        used, self.tokenizer = json.loads(preprocessing), load_tokenizer(checkpoint)
        self.network = TextNetwork(checkpoint, layers, used["precision"])
        self.module: nn.Module = self.network.model.requires_grad_(False)
        self.prefix = [self.tokenizer.bos_token_id] * used["bos"]
        self.cutter = Cutter(self.tokenizer, used["context"] - used["bos"])

    def to(self, device: torch.device) -> None:
        self.module.to(device)

    def ids(self, text: str) -> np.ndarray:
        return np.array(self.prefix + self.cutter.tokens(text).ids)

    def run(self, batch: Tensor, edits: Edits, whole: bool = False) -> Tensor | None:
        """With `whole`, the logits after each token, as (inputs, positions, tokens)."""
        waiting, output = set(edits), None

        def hook_for(layer: str) -> Callable[[Any], Any]:
            def change(own: Tensor) -> None:
                vectors = own.view(*batch.shape, -1)[:, len(self.prefix) :]
                edits[layer](vectors, vectors)

            def hook(value: Any) -> Any:
                value = edited(value, change)
                waiting.discard(layer)
                if not waiting and not whole:
                    raise AllSeen
                return value

            return hook

        with ExitStack() as hooks, suppress(AllSeen):
            for layer in edits:
                hooks.enter_context(self.network.hook(layer, hook_for(layer)))
            output = self.network.forward(batch)
        return (
            None if output is None else getattr(output, "logits", output)[:, len(self.prefix) :, : len(self.tokenizer)]
        )

    def outputs(self, count: int) -> list[str]:
        return token_names(self.tokenizer)[:count]


Network = PictureNetwork | PassageNetwork
