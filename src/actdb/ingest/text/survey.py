"""Loading a language model before a scan, to learn its layers' widths and where their units point."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from actdb.index.bases import LayerFacts
from actdb.ingest.bases.basis import UNKNOWN, Basis, sources_of
from actdb.ingest.layer_facts import Directions, add_nearest, basis_facts, logits_table
from actdb.ingest.models.language import Checkpoint
from actdb.ingest.models.language_loading import load_causal
from actdb.ingest.models.products import Products, UsingProducts, shared_out
from actdb.ingest.models.response import Response
from actdb.ingest.text.network import TextNetwork
from actdb.ingest.text.plan import TextPlan
from actdb.ingest.text.readout import readout, token_names, unit_directions
from actdb.layer_names import RESIDUAL


def survey(
    checkpoint: Checkpoint, tokenizer: Any, plan: TextPlan, sample: list[list[int]], allow_poor_fit: bool
) -> tuple[list[dict[str, Any]], Response, LayerFacts]:
    """A row for each layer to be scanned, the model's response, and the facts that the index lacks."""
    bases = {basis.name: basis for basis in plan.bases}
    new_bases = [basis for basis in plan.bases if basis.name not in plan.held_layers]
    read = sources_of(plan.layers, plan.bases)
    targets = [basis.target for basis in new_bases if basis.target != UNKNOWN]
    network = TextNetwork(checkpoint, list(dict.fromkeys([*read, *targets])), plan.preprocessing["precision"])
    network.require_response(plan.response)
    with torch.no_grad():
        widths = network.widths() if network.layers else {}
        values = sampled(network, sample, plan.preprocessing["bos"]) if new_bases else {}
        facts = basis_facts(plan.bases, plan.held_layers, values, allow_poor_fit)
        # TransformerLens rebuilds the model that it is given, so that one's weights cannot be read by their names.
        plain = load_causal(checkpoint, plan.preprocessing["precision"]) if network.is_bridged else network.model
        add_directions(facts, plain, tokenizer, plan)

    def row(name: str) -> dict[str, Any]:
        grid = {"grid_rows": 1, "grid_cols": plan.most_tokens, "centres": "tokens", "feeds_relu": False}
        grid |= {"origin_x": 0.5, "origin_y": 0.5, "stride_x": 1, "stride_y": 1}
        if name in bases:
            return bases[name].layer_row(grid, plan.dense_storage)
        return grid | {"name": name, "channels": widths[name], "storage": plan.dense_storage}

    return [plan.held_layers.get(name) or row(name) for name in plan.layers], network.response, facts


def sampled(network: TextNetwork, passages: Sequence[list[int]], has_bos: bool) -> dict[str, Tensor]:
    products = Products()

    def run(ids: list[int]) -> dict[str, Tensor]:
        with UsingProducts(products):
            return network(torch.tensor([ids]))

    found = shared_out(run, passages)
    return {name: torch.cat([values[name][0, int(has_bos) :] for values in found]) for name in network.layers}


def basis_directions(model: Any, basis: Basis) -> Directions | None:
    """A basis of neurons writes where they do."""
    if (
        basis.directions is None
        or basis.target == UNKNOWN
        or (channels := unit_directions(model, basis.target)) is None
    ):
        return None
    return Directions(channels.space, basis.directions if channels.rows is None else basis.directions @ channels.rows)


def add_directions(facts: LayerFacts, model: Any, tokenizer: Any, plan: TextPlan) -> None:
    bases, new = (
        {basis.name: basis for basis in plan.bases},
        [name for name in plan.layers if name not in plan.held_layers],
    )
    wanted = {*new, *(name for pair in plan.pairs for name in pair)}
    found = {
        name: basis_directions(model, bases[name]) if name in bases else unit_directions(model, name) for name in wanted
    }
    directions = {name: each for name, each in found.items() if each is not None}
    add_nearest(facts, directions, plan.pairs)
    writers = [name for name in new if name in directions and directions[name].space == RESIDUAL]
    if writers and (rows := readout(model, len(tokenizer))) is not None:
        facts.outputs = token_names(tokenizer)[: len(rows)]
        for name in writers:
            own = directions[name].rows
            facts.logits[name] = logits_table(torch.eye(rows.shape[1]) if own is None else own, rows)
