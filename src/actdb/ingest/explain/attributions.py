"""`ingest attributions`: what feeds a unit, how many things it means, and what it does to the model's outputs."""

import json
import os
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from actdb.errors import UserError, require_extra
from actdb.index import attributions as stored
from actdb.index.attributions import GRADIENT, Input, Peak
from actdb.index.bases import model_layers, scan_layers
from actdb.index.connection import Connection, index_path
from actdb.index.lock import exclusive
from actdb.index.reading import reading
from actdb.index.resolver import Unit, units_of_one_scan
from actdb.index.writing import writing
from actdb.ingest.cluster import executor
from actdb.ingest.explain.changes import effects_table
from actdb.ingest.explain.facets import MOST_INPUTS, facets_table
from actdb.ingest.explain.tasks import CHANGED, Setting, Task, item_of
from actdb.ingest.images import FIRST_SHARD, LARGEST_SHARD, scan_executor
from actdb.ingest.model_loading import bases_of, origin_of
from actdb.ingest.parts import Part, Parts
from actdb.ingest.picture_checks import file_hashes
from actdb.ingest.runner import Job, Work, run
from actdb.layer_names import text_layer
from actdb.messages import counted, input_noun, printable, say

TOP = 200  # Inputs at each pole, unless told.
SILENCED = 50


@dataclass(frozen=True)
class AttributionSummary:
    scan: str
    added: dict[str, int]  # For each unit, the inputs that this call added.
    left_out: dict[str, str]  # Why each other input could not be used.


def ingest_attributions(
    units: Sequence[str] | str,
    *,
    source: str | None = None,
    top: int | None = None,
    all_inputs: bool = False,
    effects: bool = True,
    scan: str | None = None,
    model: Any = None,
    weights: str | os.PathLike[str] | None = None,
    sae: Any = None,
    download: bool = False,
    device: str = "auto",
    cluster: str | None = None,
    db: str | os.PathLike[str] | None = None,
) -> AttributionSummary:
    """Do what `actdb ingest attributions` does, for a unit or several of one scan. `source` is its --from."""
    if top is not None and (top < 1 or all_inputs):
        raise UserError("--top takes a number from 1, and does not go with --all.")
    path = index_path(db)
    with exclusive(path):
        with reading(path) as connection:
            found, chosen = units_of_one_scan(connection, units, scan)
            known = model_layers(connection, chosen["model_fingerprint"])
            if source and source not in known:
                source = (
                    text_layer(source)
                    if chosen["kind"] == "text"
                    else origin_of(chosen, model, weights, download).layer_name(source)
                )
            tasks = [plan(connection, chosen, known, unit, source, top, all_inputs) for unit in found]
            silenced = {unit: stored.silenced_inputs(connection, unit) for unit in found}
            inputs = stored.inputs_by_key(connection, {key for task in tasks for key in (*task.peaks, *task.silenced)})
        unusable = {} if chosen["kind"] == "text" else unusable_files(Path(chosen["root"]), inputs)
        left_out = {inputs[key].name: why for key, why in unusable.items() if any(key in task.peaks for task in tasks)}
        tasks = [without(task, unusable, silenced[task.unit] if effects else None) for task in tasks]
        tasks, added = [task for task in tasks if task.peaks or task.silenced], dict.fromkeys(map(str, found), 0)
        job = f"{chosen['name']} {list(added)}"
        shares: list[Part] = []
        changes: list[Part] = []
        if tasks:
            require_extra("ingest", "torch")
            layers = [layer for task in tasks for layer in (task.unit.layer, task.source)]
            bases = {basis.name: basis for basis in bases_of(layers, known, sae, download)}
            setting = Setting(chosen, origin_of(chosen, model, weights, download), bases, inputs, tasks, device)
            for stage in STAGES:
                (changes if stage is SILENCING else shares).extend(stage.run(path, job, setting, cluster))
            with writing(path) as connection:
                added |= {str(task.unit): publish(connection, task, shares, changes) for task in tasks}
            for part in (*shares, *changes):
                for row in pq.read_table(part.files["problems"]).to_pylist():
                    left_out[inputs[row["input_key"]].name] = row["problem"]
        if tasks or not left_out:  # With nothing lacking, any parts are from a kill just after publishing.
            for stage in STAGES:
                Parts(path, f"{stage.name} {job}", None).discard()
        with reading(path) as connection:
            totals = {unit: stored.unit_totals(connection, unit) for unit in found}
    report(chosen, totals, added, left_out)
    return AttributionSummary(chosen["name"], added, left_out)


def plan(
    connection: Connection,
    scan: dict[str, Any],
    known: Mapping[str, Any],
    unit: Unit,
    source: str | None,
    top: int | None,
    all_inputs: bool,
) -> Task:
    held = stored.attributed_unit(connection, unit)
    if is_exact := not source and scan["is_inception5h"] is not None and not known.get(unit.layer):
        source, replaces = None, bool(held and held["through"] == GRADIENT)
    else:
        source = source or (held["source_layer"] if held else "")
        replaces = bool(held and (held["through"], held["source_layer"]) != (GRADIENT, source))
    count = top or (None if all_inputs or is_exact else TOP)
    highest, lowest = (stored.top_peaks(connection, unit, is_max, count) for is_max in (True, False))
    done = set() if replaces else stored.attributed_peaks(connection, unit)
    peaks: dict[int, list[Peak]] = defaultdict(list)
    for peak in (*highest, *lowest):
        if (peak.input_key, peak.is_max) not in done:
            peaks[peak.input_key].append(peak)
    layer, best = (
        scan_layers(connection, scan["scan_id"])[unit.layer],
        stored.top_peaks(connection, unit, True, MOST_INPUTS),
    )
    # Beyond the top third of a small scan, the unit hardly fires.
    for_facets = best[: max(stored.unit_totals(connection, unit)["inputs"] // 3, 1)]
    return Task(
        unit, layer, source, replaces, dict(peaks), for_facets, {peak.input_key: peak for peak in best[:SILENCED]}
    )


def unusable_files(root: Path, inputs: Mapping[int, Input]) -> dict[int, str]:
    """Why each cannot be used. Hashing first saves loading a model for nothing."""
    hashes = file_hashes(root, sorted(given.name for given in inputs.values()))
    return {
        key: CHANGED if hashes[given.name] else "it is gone"
        for key, given in inputs.items()
        if hashes[given.name] != given.sha256
    }


def without(task: Task, unusable: Mapping[int, str], silenced: set[int] | None) -> Task:
    """What is left to do, given the inputs that the stored effects are of, or None if no effects are wanted."""
    wanted = {key: peak for key, peak in task.silenced.items() if key not in unusable}
    is_current = silenced is None or set(wanted) <= silenced <= set(task.silenced)
    peaks = {key: peaks for key, peaks in task.peaks.items() if key not in unusable}
    return replace(task, peaks=peaks, silenced={} if is_current else wanted)


def start(stage: str, setting: Setting) -> Work:
    from actdb.ingest.explain.convolution_shares import ConvolutionShares  # With torch.
    from actdb.ingest.explain.effects import Silencer
    from actdb.ingest.explain.gradients import GradientShares

    works: dict[str, Callable[[Setting], Work]] = {
        "attributions": ConvolutionShares,
        "gradients": GradientShares,
        "effects": Silencer,
    }
    return works[stage](setting)


@dataclass(frozen=True)
class Stage:
    """A pass over the inputs that `wants` gives for each task."""

    name: str
    description: str
    wants: Callable[[Task], Mapping[int, Any]]

    def run(self, path: Path, job: str, setting: Setting, cluster: str | None) -> list[Part]:
        if not (tasks := [task for task in setting.tasks if self.wants(task)]):
            return []
        scan, keys = setting.scan, {key for task in tasks for key in self.wants(task)}
        inputs = {key: given for key, given in setting.inputs.items() if key in keys}
        asked = [[str(task.unit), task.source, [*self.wants(task).items()]] for task in tasks]
        parts = Parts(path, f"{self.name} {job}", [scan["model_fingerprint"], asked])
        work = partial(start, self.name, replace(setting, tasks=tasks, inputs=inputs))
        items, noun = [item_of(*each) for each in inputs.items()], input_noun(scan["kind"])
        if scan["kind"] == "text":
            where = executor(cluster, setting.model.folder)
        else:
            where = scan_executor(cluster, Path(scan["root"]), [next(iter(inputs.values())).name])
        return run(Job(self.description, f"{noun}s", items, work, FIRST_SHARD, LARGEST_SHARD), parts, where)


SILENCING = Stage("effects", "Silencing", lambda task: task.silenced)
STAGES = (
    Stage("attributions", "Attributing", lambda task: task.peaks if task.source is None else {}),
    Stage("gradients", "Attributing", lambda task: {} if task.source is None else task.peaks),
    SILENCING,
)


def filled(unit: Unit, parts: Sequence[Part]) -> tuple[list[Path], Any]:
    """The unit's tables that have rows, and what they say about it."""
    files = [file for part in parts if (file := part.files.get(str(unit))) and pq.read_metadata(file).num_rows]
    return files, json.loads(pq.read_schema(files[0]).metadata[b"about"]) if files else None


def publish(connection: Connection, task: Task, shares: Sequence[Part], changes: Sequence[Part]) -> int:
    unit, added = task.unit, 0
    files, about = filled(unit, shares)
    if files:
        if task.replaces:
            stored.forget(connection, unit, "attributed_units", "attributed_inputs", "attributions")
            say(f"The attributions of {unit} from {about['source_layer']} take the place of those that it had.")
        added = stored.publish_attributions(connection, unit, about, files)
        if about["branch"] and about["source_layer"].endswith("_bottleneck"):
            say(f"{unit} is in a {about['branch']} branch, so its inputs are channels of {about['source_layer']}.")
    stored.forget(connection, unit, "facets")
    vectors = stored.attribution_vectors(connection, unit, [peak.input_key for peak in task.top])
    stored.add_rows(connection, "facets", unit, facets_table(*vectors))

    files, names = filled(unit, changes)
    if files:
        table = pa.concat_tables(map(pq.read_table, files))
        plain, silenced = (np.stack(table[name].to_numpy()).astype(float) for name in ("plain", "silenced"))
        stored.forget(connection, unit, "silenced_inputs", "effects")
        stored.add_rows(connection, "silenced_inputs", unit, table.select(["input_key"]))
        stored.add_rows(connection, "effects", unit, effects_table(plain, silenced, names))
    return added


def report(scan: dict[str, Any], totals: Mapping[Unit, Any], added: dict[str, int], left_out: dict[str, str]) -> None:
    noun = input_noun(scan["kind"])
    for unit, own in totals.items():
        if not own["attributed"]:
            if not left_out:
                say(f"{unit} has no peak in any {noun}, so there is nothing to explain.")
            continue
        news = f"{added[str(unit)]:,} new" if added[str(unit)] else "nothing was new"
        lines = [f"{unit} has attributions for {own['attributed']:,} of {counted(own['inputs'], noun)}: {news}."]
        if own["through"] == GRADIENT and own["accounted"] is not None:
            lines.append(f"Those from {own['source_layer']} add up to {own['accounted']:.0%} of its highest peaks.")
        if own["facets"]:
            lines.append(f"Its top {noun}s have {counted(own['facets'], 'facet')}.")
        if own["promoted"]:
            lines.append(f"It most promotes {', '.join(printable(repr(name)) for name in own['promoted'])}.")
        say(" ".join(lines))
    if left_out:
        first = min(left_out)
        message = (
            f"Left out {counted(len(left_out), noun)} of {scan['root']}. The first is {first}: {left_out[first]}.\n"
            f"If {'documents' if scan['kind'] == 'text' else 'pictures'} have moved "
            "or changed, run the scan's ingest again on them, and then this."
        )
        if not all(own["attributed"] for own in totals.values()):
            raise UserError(message)
        say(message)
