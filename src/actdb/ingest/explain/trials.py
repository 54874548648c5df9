"""`actdb try`: a unit on one picture or sentence that need not be in the scan."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from actdb.errors import UserError
from actdb.index.attributions import stronger_inputs
from actdb.index.bases import scan_layers
from actdb.index.connection import index_path
from actdb.index.reading import reading
from actdb.index.resolver import units_of_one_scan
from actdb.ingest.model_loading import load_model
from actdb.messages import counted, input_noun, printable


@dataclass(frozen=True)
class Trial:
    """`map` has the unit's value at each position. The ranks are among the scan's inputs."""

    unit: str
    map: list[float] = field(repr=False)
    max_value: float
    max_position: int
    max_rank: int
    min_value: float
    min_position: int
    min_rank: int
    inputs: int
    noun: str
    places: list[str] = field(repr=False)  # What to call each position.

    def __str__(self) -> str:
        lines = [f"{self.unit}, beside the scan's {counted(self.inputs, self.noun)}:"]
        if self.max_value == self.min_value and self.map[1:]:
            return f"{lines[0]}\n  It is {self.max_value:.4g} throughout, so it has no peak."
        for pole, word in (("max", "Highest"), ("min", "Lowest")):
            value, position, rank = (getattr(self, f"{pole}_{name}") for name in ("value", "position", "rank"))
            if value:
                lines.append(f"  {word}: {value:.4g} at {self.places[position]}, which would rank {rank:,}.")
        if self.noun == "passage":
            lines += [f"  {value:9.3f}  {place}" for value, place in zip(self.map, self.places, strict=True)]
        return "\n".join(map(printable, lines))


def run_trials(
    given: Any, units: Sequence[str], scan: str | None, db: str | os.PathLike[str] | None, **whereabouts: Any
) -> tuple[list[Trial], list[dict[str, Any]], dict[str, Any]]:
    """The trials, each one's layer as the store has it, and the input as the model saw it."""
    path = index_path(db)
    with reading(path) as connection:
        found, chosen = units_of_one_scan(connection, units, scan)
        layers = scan_layers(connection, chosen["scan_id"])
    if chosen["kind"] != "text" and isinstance(given, str | os.PathLike) and not Path(given).expanduser().is_file():
        raise UserError(f"The scan {chosen['name']} is of pictures, and there is no file {str(given)!r:.200}.")
    model: Any = load_model(chosen["name"], layers=list({unit.layer for unit in found}), db=path, **whereabouts)
    values, seen, trials = model(given), model.seen(given), []
    with reading(path) as connection:
        for unit in found:
            own, layer = values[unit.layer][:, unit.channel].tolist(), layers[unit.layer]
            high, low = max(own), min(own)
            above, below, inputs = stronger_inputs(connection, unit, high, low)
            poles = high, own.index(high), above + 1, low, own.index(low), below + 1
            trials.append(
                Trial(str(unit), own, *poles, inputs, input_noun(chosen["kind"]), places(layer, seen, len(own)))
            )
    return trials, [layers[unit.layer] for unit in found], chosen | seen


def places(layer: dict[str, Any], seen: dict[str, Any], count: int) -> list[str]:
    if layer["centres"] == "tokens":
        return [
            repr(seen["text"][start:end]) for start, end in zip(seen["token_starts"], seen["token_ends"], strict=True)
        ]
    if layer["centres"] == "none":
        return ["no known place"] * count
    return ["row {}, column {}".format(*divmod(position, layer["grid_cols"])) for position in range(count)]
