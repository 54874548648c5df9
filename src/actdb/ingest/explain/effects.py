"""The shard function of effects: how far each output of the model moves when a unit is set to 0 throughout an input."""

import json
from functools import partial

import pyarrow as pa
import torch
from torch import Tensor

from actdb.index.resolver import Unit
from actdb.ingest.devices import true_float32, within_memory
from actdb.ingest.explain.bench import Bench, can_write, written
from actdb.ingest.explain.tasks import Setting, Task, problems_table
from actdb.ingest.parts import parquet
from actdb.ingest.runner import Advance, Tables

LOGITS = pa.schema([("input_key", pa.int32()), *((name, pa.list_(pa.float32())) for name in ("plain", "silenced"))])


class Silencer:
    def __init__(self, setting: Setting) -> None:
        self.setting, self.bench = setting, Bench(setting, stops_at_peak=True)

    def __call__(self, items: list[str], advance: Advance) -> Tables:
        problems: dict[int, str] = {}
        rows: dict[Unit, list[dict[str, object]]] = {task.unit: [] for task in self.setting.tasks}
        outputs = 0
        with true_float32(), torch.no_grad(), within_memory():
            for keys, batch in self.bench.batches(items, problems, advance):
                plain = self.bench.network.run(batch, {}, whole=True)
                outputs = 0 if plain is None else plain.shape[2]
                for task in self.setting.tasks:
                    if places := [place for place, key in enumerate(keys) if key in task.silenced]:
                        own = [keys[place] for place in places]
                        found = self.logits(task, own, batch[places], None if plain is None else plain[places])
                        for row in zip(own, *found.numpy(), strict=True):
                            rows[task.unit].append(dict(zip(LOGITS.names, row, strict=True)))
        schema = LOGITS.with_metadata({"about": json.dumps(self.bench.network.outputs(outputs))})
        tables = {str(unit): parquet(pa.Table.from_pylist(found, schema)) for unit, found in rows.items()}
        return tables | {"problems": problems_table(problems)}

    def logits(self, task: Task, keys: list[int], batch: Tensor, plain: Tensor | None) -> Tensor:
        """(2, inputs, outputs): with the unit and without it. There are no outputs if they cannot be known."""
        basis = self.bench.bases.get(task.unit.layer)
        if plain is None or (basis and basis.kind == "sae" and not can_write(basis)):
            return torch.zeros(2, len(keys), 0)
        edits = {self.bench.tapped(task.unit.layer): partial(self.silence, task.unit)}
        silenced = self.bench.network.run(batch, edits, whole=True)
        assert silenced is not None
        # A language model has outputs after every token, and those after the peak's are meant.
        at = range(len(keys)), [task.silenced[key].position * (task.layer["centres"] == "tokens") for key in keys]
        return torch.stack([plain[at], silenced[at]]).float().cpu()

    def silence(self, unit: Unit, cells: Tensor, everything: Tensor) -> None:
        if not (basis := self.bench.bases.get(unit.layer)):
            everything[..., unit.channel] = 0
        elif basis.kind == "sae":
            whole = written(basis, self.bench.units(unit.layer, cells))
            others = self.bench.units(unit.layer, cells)
            others[..., unit.channel] = 0
            cells += (written(basis, others) - whole).to(cells)
        else:  # The shortest step that takes a direction's value to 0.
            assert basis.directions is not None
            row = basis.directions[unit.channel].to(cells.device)
            step = self.bench.units(unit.layer, cells)[..., unit.channel, None] * row / row.square().sum().clamp(1e-30)
            cells -= step.to(cells)
