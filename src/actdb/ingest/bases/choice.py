"""Which layers an ingest reads and which it stores, once any SAEs and directions are among them."""

import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import product
from pathlib import Path
from typing import Any

from actdb.advice import command
from actdb.errors import UserError, require_extra
from actdb.ingest.bases.basis import MOST_UNITS, UNKNOWN, Basis
from actdb.ingest.names import checked_name
from actdb.layer_names import is_residual, spellings_of

GO_ON = "To scan it as it is, add --allow-poor-fit."


def listed(given: Any) -> list[Any]:
    """One thing or several. A matrix is one thing, even as a list of rows."""
    is_several = isinstance(given, list | tuple) and not any(isinstance(item, list | int | float) for item in given)
    return list(given) if is_several else [] if given is None else [given]


def load_bases(
    saes: Any, directions: Any, names: Any, layers: Sequence[str], own_name: Callable[[str], str]
) -> tuple[list[Basis], list[str]]:
    """The bases, and those of `layers` that are to be stored. `own_name` gives a layer's from any spelling."""
    saes, directions, names = listed(saes), listed(directions), listed(names)
    layers = list(dict.fromkeys(map(own_name, layers)))
    if names and len(names) != len(saes) + len(directions):
        raise UserError("Give one --name for each --sae and each --directions, in that order.")
    if not saes and not directions:
        return [], layers
    require_extra("ingest", "torch")
    from actdb.ingest.bases.directions import load_directions
    from actdb.ingest.bases.saes import load_sae

    bases = [*map(load_sae, saes), *map(load_directions, directions)]
    unplaced = [basis for basis in bases if not basis.source]
    if unplaced and len(layers) != 1:
        raise UserError(f"{unplaced[0].name} does not say which layer it reads. Name that with one --layer.")
    for basis, name in zip(bases, names or [basis.name for basis in bases], strict=True):
        basis.name, basis.source = checked_name(os.fspath(name), "--name"), own_name(basis.source or layers[0])
        basis.target = own_name(basis.target or basis.source)
        if (basis.units or 0) > MOST_UNITS:
            raise UserError(f"{basis.name} has {basis.units:,} units, and the limit is {MOST_UNITS:,}.")
    if len({basis.name.lower() for basis in bases}) < len(bases):
        raise UserError("Two of these would have one name. Give each its own with --name.")
    return bases, [] if unplaced else layers


def require_model(bases: Iterable[Basis], model: str) -> None:
    """A folder can be called anything, so only names on the hub are compared."""

    def plain(name: str) -> str:
        return re.sub(r"^gpt2-small$", "gpt2", name.lower().rpartition("/")[2].partition("@")[0])

    for basis in bases:
        on_hub = all(name and not Path(name).is_absolute() and not Path(name).exists() for name in (basis.model, model))
        if on_hub and plain(str(basis.model)) != plain(model):
            raise UserError(f"{basis.name} was trained on {basis.model}, not {model}. Pass that as --model. {GO_ON}")


def require_own_names(bases: Sequence[Basis], layers: Iterable[str], known: Mapping[str, Any]) -> None:
    """One name means one thing in all the scans of a model, since notes go by it. `known` is from `model_layers`."""
    held = {name.lower(): row for name, row in known.items()}
    for layer in layers:
        if held.get(layer.lower()):
            raise UserError(f"In this index, {layer} is the name of an SAE or of directions, not the model's layer.")
    own = {
        spelling
        for layer in (*layers, *(name for name in known if not known[name]))
        for spelling in spellings_of(layer)
    }
    for basis in bases:
        row = held.get(basis.name.lower())
        if row and (row["layer"], row["sha256"], row["source_layer"]) != (basis.name, basis.sha256, basis.source):
            raise UserError(
                f"This model already has a layer {row['layer']} with other weights or another input, or notes on one. "
                f"Give this one another --name, or first run {command('drop', 'layer', row['layer'])}."
            )
        if basis.name.lower() in own:
            raise UserError(f"{basis.name} is also the name of one of the model's layers. Give it another --name.")


def require_given(needed: Iterable[str], bases: Sequence[Basis], known: Mapping[str, Any]) -> None:
    """An index may come from anyone, so a file that it names is read only if the user names it too."""
    for row in (known.get(name) for name in needed if name not in {basis.name for basis in bases}):
        if row:
            how = f"--{row['basis']} {row['location']}" if row["location"] else f"{row['basis']}= in Python"
            raise UserError(
                f"New inputs need every layer of the scan, and {row['layer']} is one. Pass it again ({how}, which "
                f"reads {row['source_layer']}), or make another --scan."
            )


def wanted_pairs(spaces: Mapping[str, str], bases: Sequence[Basis]) -> set[tuple[str, str]]:
    """Each layer with itself, and each basis with every layer in its space and with the channels that it rebuilds.

    `spaces` gives the space of each stored layer's directions.
    """
    names = {basis.name for basis in bases}
    alike = {(one, other) for one, other in product(spaces, spaces) if spaces[one] == spaces[other]}
    rebuilt = {(basis.name, basis.target) for basis in bases if not is_residual(basis.target)}
    return {(one, other) for one, other in alike if one == other or names & {one, other}} | rebuilt


def joins_bases(pairs: Iterable[tuple[str, str]], bases: Sequence[Basis]) -> bool:
    """Whether some pair is of two bases, which can be compared only when they are given together."""
    names = {basis.name for basis in bases if basis.directions is not None and basis.target != UNKNOWN}
    return any(one != other and {one, other} <= names for one, other in pairs)
