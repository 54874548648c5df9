"""Where a language model's units write in its residual stream, and which tokens that stream stands for."""

from typing import Any

import torch
from torch import Tensor, nn

from actdb.ingest.layer_facts import Directions
from actdb.ingest.models.tokens import token_bytes
from actdb.ingest.text.network import blocks_path, usual_sites
from actdb.layer_names import RESIDUAL, space_of


def unit_directions(model: Any, layer: str) -> Directions | None:
    """Those of a layer's own channels. A neuron's is its row of output weights."""
    if not layer.startswith("mlp") or space_of(layer) != RESIDUAL:
        return Directions(space_of(layer))
    if (site := usual_sites(model).get(layer)) is None:
        return None
    weight = site[0].get_parameter("weight")
    rows = (weight.T if isinstance(site[0], nn.Linear) else weight).float()
    block = model.get_submodule(blocks_path(model))[int(layer.removeprefix("mlp"))]
    norm = getattr(block, "post_feedforward_layernorm", None)  # As in Gemma.
    return Directions(RESIDUAL, rows * gains(norm, rows.shape[1])[0] if norm else rows)


def gains(norm: nn.Module, width: int) -> tuple[Tensor, bool]:
    """What a norm multiplies each channel by, and whether it takes the mean off, however it stores those."""

    def change(vector: Tensor) -> Tensor:
        given = torch.stack([vector, -vector]).to(next(norm.parameters(), vector))
        return -norm(1000 * given).float().diff(dim=0)[0] / 2

    signs = 1 - 2.0 * (torch.arange(width) % 2)
    return change(signs) * signs, not change(torch.ones(width)).any()


def readout(model: Any, tokens: int) -> Tensor | None:
    """A row for each token: its logit's part of the residual stream, before the last norm's division, less the mean."""
    path, head = blocks_path(model), model.get_output_embeddings()
    if not path or head is None:
        return None
    parts = model.get_submodule(path.rpartition(".")[0]).named_children()
    norms = [module for name, module in parts if "norm" in type(module).__name__.lower() and "emb" not in name]
    if not norms or head.weight.shape[1] != model.config.get_text_config().hidden_size:
        return None
    scales, is_centred = gains(norms[-1], head.weight.shape[1])
    rows = head.weight[:tokens].float() * scales
    rows -= rows.mean(0)
    return rows.sub_(rows.mean(1, keepdim=True)) if is_centred else rows


def token_names(tokenizer: Any) -> list[str]:
    r"""A byte that is only part of a character is spelt as \xNN."""
    try:
        return [raw.decode(errors="backslashreplace") for raw in token_bytes(tokenizer)]
    except KeyError, TypeError:
        return [(piece or "").replace("▁", " ") for piece in tokenizer.convert_ids_to_tokens(range(len(tokenizer)))]
