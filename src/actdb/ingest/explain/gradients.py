"""The shard function of attributions for any model: gradient times activation, summed over the source's positions."""

import json
from functools import partial
from itertools import zip_longest
from typing import Any

import torch
from torch import Tensor

from actdb.errors import UserError
from actdb.index.attributions import GRADIENT, Peak
from actdb.index.resolver import Unit
from actdb.ingest.devices import true_float32, within_memory
from actdb.ingest.explain.bench import Bench, can_write, written
from actdb.ingest.explain.convolution_shares import Rows, shares_table
from actdb.ingest.explain.tasks import Setting, Task, other_value, problems_table
from actdb.ingest.recording import levels_of
from actdb.ingest.runner import Advance, Tables

# Of the largest value at the peak's position: how far the peak may stray from the stored one.
TOLERANCES = {"float32": 2e-3, "bfloat16": 0.1}


class Pass:
    """One batch's way through the model, with a graph from each source to each unit's layer."""

    def __init__(self, bench: Bench, sources: set[str], layers: set[str], batch: Tensor) -> None:
        self.bench, self.sources, self.layers = bench, sources, layers
        self.leaves: dict[str, Tensor] = {}  # The gradient by these is the gradient by the source's units.
        self.activations: dict[str, Tensor] = {}
        self.vectors: dict[str, Tensor] = {}
        tapped = {bench.tapped(name) for name in sources | layers}
        bench.network.run(batch, {layer: partial(self.see, layer) for layer in tapped})

    def see(self, layer: str, cells: Tensor, everything: Tensor) -> None:
        """Each source gets a zero added, so no value changes and an SAE's error stays in the layer."""
        bench = self.bench
        for source in (source for source in self.sources if bench.tapped(source) == layer):
            basis = bench.bases.get(source)
            with torch.no_grad():
                self.activations[source] = bench.units(source, cells if basis else everything).clone()
            self.leaves[source] = leaf = torch.zeros_like(self.activations[source], requires_grad=True)
            added = written(basis, self.activations[source] + leaf) if basis else leaf
            (cells if basis else everything).add_((added - added.detach()).to(cells))
        self.vectors[layer] = cells.clone()

    def shares(self, values: list[Tensor], sources: list[str]) -> dict[str, Tensor | None]:
        """Each value is of another input, so one backward pass serves them all."""
        total = torch.stack(values).sum()
        if not total.requires_grad:
            return dict.fromkeys(sources)
        found = torch.autograd.grad(
            total, [self.leaves[name] for name in sources], retain_graph=True, allow_unused=True
        )
        return {
            name: None if gradient is None else (gradient * self.activations[name]).sum(1).cpu()
            for name, gradient in zip(sources, found, strict=True)
        }


class GradientShares:
    def __init__(self, setting: Setting) -> None:
        self.setting, self.bench = setting, Bench(setting)
        self.sources = {task.unit: self.bench.source(task) for task in setting.tasks}
        self.tolerance = TOLERANCES[json.loads(setting.scan["preprocessing"]).get("precision", "float32")]
        for unit, source in self.sources.items():
            if source == unit.layer:
                raise UserError(f"{unit} is itself in {source}. Name an earlier layer with --from.")
            if source in self.bench.bases and not can_write(self.bench.bases[source]):
                raise UserError(f"{source} does not decode into the layer that it reads, so it cannot be a source.")

    def __call__(self, items: list[str], advance: Advance) -> Tables:
        problems: dict[int, str] = {}
        rows: dict[Unit, Rows] = {unit: [] for unit in self.sources}
        with true_float32(), torch.enable_grad(), within_memory():
            for keys, batch in self.bench.batches(items, problems, advance):
                self.attribute(keys, batch, rows, problems)
        tables = {str(unit): shares_table(found, self.about(unit, found), problems) for unit, found in rows.items()}
        return tables | {"problems": problems_table(problems)}

    def attribute(self, keys: list[int], batch: Tensor, rows: dict[Unit, Rows], problems: dict[int, str]) -> None:
        bench, tasks = self.bench, [task for task in self.setting.tasks if any(key in task.peaks for key in keys)]
        layers = {task.unit.layer for task in tasks}
        run = Pass(bench, {self.sources[task.unit] for task in tasks}, layers, batch)
        units = {layer: bench.units(layer, run.vectors[bench.tapped(layer)]) for layer in layers}
        wanted = [[(task, peak) for task in tasks for peak in task.peaks.get(key, ())] for key in keys]
        for turn in zip_longest(*wanted):
            chosen = {place: each for place, each in enumerate(turn) if each}
            values = [
                self.value(task, peak, units[task.unit.layer][place], problems)
                for place, (task, peak) in chosen.items()
            ]
            shares = run.shares(values, sorted({self.sources[task.unit] for task, _ in chosen.values()}))
            for place, (task, peak) in chosen.items():
                unit, found = task.unit, shares[self.sources[task.unit]]
                if found is None:
                    raise UserError(f"{self.sources[unit]} does not feed {unit}. Name a layer that does with --from.")
                if not found[place].isfinite().all():
                    problems[peak.input_key] = f"the gradient of {unit} is NaN or infinite"
                own = units[unit.layer][place, :, unit.channel].detach().cpu().numpy()
                levels = levels_of(own).tobytes() if task.keeps_maps else None
                rows[unit].append({**peak._asdict(), "shares": found[place].numpy(), "levels": levels})

    def value(self, task: Task, peak: Peak, units: Tensor, problems: dict[int, str]) -> Tensor:
        """At the stored position, since rounding may settle a near tie the other way this time."""
        own, position = units[:, task.unit.channel], peak.position
        if task.layer["centres"] == "none":
            position = int(own.argmax() if peak.is_max else own.argmin())
        if not abs((value := own[position].item()) - peak.value) <= self.tolerance * units[position].abs().max().item():
            problems[peak.input_key] = other_value(task, peak, value)
        return own[position]

    def about(self, unit: Unit, rows: Rows) -> dict[str, Any]:
        weights = [None] * len(rows[0]["shares"]) if rows else []
        return {"branch": None, "source_layer": self.sources[unit], "through": GRADIENT, "bias": 0, "weights": weights}
