"""Scanning pictures into an index: plan, compute in parts, publish."""

import os
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from actdb.advice import command
from actdb.archives import shard_and_name
from actdb.errors import Unconfirmed, UserError
from actdb.geometry import Preprocessing
from actdb.index.bases import LayerFacts, compared_layers, model_layers, publish_facts, scan_layers
from actdb.index.compaction import erase_remains
from actdb.index.connection import Connection, index_path
from actdb.index.lock import exclusive
from actdb.index.publish.images import publish_images
from actdb.index.publish.scans import read_inputs
from actdb.index.reading import reading
from actdb.index.scans import preview_count, scan_counts
from actdb.index.summaries import rebuild_summaries
from actdb.index.writing import writing
from actdb.ingest.bases.basis import Basis
from actdb.ingest.bases.choice import (
    joins_bases,
    load_bases,
    require_given,
    require_model,
    require_own_names,
    wanted_pairs,
)
from actdb.ingest.cluster import executor
from actdb.ingest.known_models import recognise
from actdb.ingest.labels import LabelOptions, labels_are_current, publish_labels, read_labels
from actdb.ingest.listing import Pictures, list_pictures
from actdb.ingest.models.engines import library_versions
from actdb.ingest.models.identity import identify
from actdb.ingest.parts import Part, Parts
from actdb.ingest.plan import Plan, Request, plan_scan
from actdb.ingest.runner import Executor, Job, run
from actdb.ingest.scanner import Scanner, ScanSettings, scan_item
from actdb.messages import counted, say

FIRST_SHARD = 16
LARGEST_SHARD = 1024


@dataclass(frozen=True)
class ScanSummary:
    scan: str
    dataset: str
    images: int  # In the scan now.
    scanned: int  # Files that this call worked on.
    skipped: int
    missing: int


def ingest_images(
    pictures: Pictures,
    *,
    labels: str | os.PathLike[str] | None = None,
    label_options: LabelOptions | None = None,
    model: Any = "inceptionv1",
    weights: str | os.PathLike[str] | None = None,
    layers: Sequence[str] | str = (),
    preprocessing: Preprocessing | None = None,
    dataset: str | None = None,
    scan: str | None = None,
    previews: bool | None = None,
    maps: bool | None = None,
    white: float | None = None,
    probe: bool = False,
    prune: bool = False,
    yes: bool = False,
    sae: Any = None,
    directions: Any = None,
    name: Sequence[str] | str | None = None,
    allow_poor_fit: bool = False,
    device: str = "auto",
    cluster: str | None = None,
    db: str | os.PathLike[str] | None = None,
) -> ScanSummary:
    """Do what `actdb ingest images` does. `pictures` may also be a list of files, and `model` any nn.Module.

    `sae` and `directions` are as for `ingest_text`.
    Where the command would ask before removing much of a scan, this raises an error unless `yes` is set.
    """
    path = index_path(db)
    labels_path = Path(labels).expanduser() if labels else None
    options = label_options or LabelOptions()
    if options != LabelOptions() and not labels_path:
        raise UserError("The options for reading labels need --labels.")
    with exclusive(path):
        listing = list_pictures(pictures)
        layer_names = [layers] if isinstance(layers, str) else list(map(str, layers))
        identified = identify(model, weights, preprocessing)
        bases, own_layers = load_bases(sae, directions, name, layer_names, identified.layer_name)
        if not allow_poor_fit:
            require_model(bases, identified.source or "")
        layer_names = [*own_layers, *(basis.name for basis in bases)]
        with reading(path) if path.exists() else nullcontext() as connection:
            model_fingerprint, known, adopts = recognise(connection, identified, listing.root)
            request = Request(
                listing, known, model_fingerprint, layer_names, dataset, scan, previews, probe, prune, adopts, white
            )
            plan = plan_scan(connection, request)
            if plan.loss and not yes:
                raise Unconfirmed(plan.loss)
            held, pairs = plan_bases(connection, plan, model_fingerprint, own_layers, bases)
            known_id = None if plan.pending or plan.change.new_names else plan.dataset_id
            if (
                labels_path
                and connection
                and known_id
                and labels_are_current(connection, known_id, labels_path, options)
            ):
                labels_path = None
        new_labels = (
            read_labels(labels_path, list(listing.stamps), listing.root, path, options) if labels_path else None
        )

        previews, white = plan.change.dataset["keeps_previews"], plan.change.dataset["white"]
        settings = ScanSettings(known, plan.layers, listing.root, bool(previews), device, white)
        # The map of an early layer is a picture too.
        settings = replace(settings, maps=bool(previews) if maps is None else maps)
        facts = LayerFacts()
        if bases and (plan.pending or joins_bases(pairs, bases)):
            from actdb.ingest.picture_facts import picture_facts

            facts = picture_facts(settings, bases, held, pairs, list(listing.stamps), allow_poor_fit)
            settings = replace(settings, bases=[basis for basis in bases if basis.name in plan.layers])
        # Until a scan is published, the index cannot tell the user's code from another version of it.
        computes = [f"{value:.3g}" for values in (identified.response or {}).values() for value in values]
        made_by = [known.files_fingerprint, computes, library_versions(known), *map(Basis.row, bases)]
        parts = Parts(path, f"scan {plan.change.scan['name']}", [*made_by, plan.layers, previews, settings.maps, white])
        items = [scan_item(name, listing.stamps[name]) for name in plan.pending]
        job = Job("Scanning", "images", items, partial(Scanner, settings), FIRST_SHARD, LARGEST_SHARD)
        finished = run(job, parts, scan_executor(cluster, listing.root, plan.pending))
        if plan.is_new:
            require_some_picture(finished, parts)

        notes = []
        if plan.changes_index or new_labels or facts.nearest:
            with writing(path, create=True) as connection:
                dataset_id, scan_id = publish_images(connection, plan.change, [part.files for part in finished])
                publish_facts(connection, scan_id, facts)
                if new_labels:
                    notes.append(publish_labels(connection, dataset_id, new_labels))
                if finished or new_labels or plan.change.remove:
                    rebuild_summaries(connection, dataset_id)
        else:
            notes.append("Nothing was new, so the index is unchanged.")
        parts.discard()
        erase_remains(path)
        return report(path, request, plan, notes)


def plan_bases(
    connection: Connection | None, plan: Plan, model_fingerprint: str, own_layers: list[str], bases: list[Basis]
) -> tuple[set[str], set[tuple[str, str]]]:
    """The layers that the scan holds, and the pairs of layers whose directions have yet to be compared."""
    known = model_layers(connection, model_fingerprint) if connection else {}
    require_own_names(bases, own_layers, known)
    require_given(plan.layers, bases, known)
    held = scan_layers(connection, plan.scan_id) if connection and plan.scan_id else {}
    for basis in bases:
        basis.units = held[basis.name]["channels"] if basis.name in held else basis.units
    spaces = {layer: layer for layer in (*held, *own_layers) if not known.get(layer)}
    compared = compared_layers(connection, plan.scan_id) if connection and plan.scan_id and bases else set()
    return set(held), wanted_pairs(spaces | {basis.name: basis.target for basis in bases}, bases) - compared


def scan_executor(cluster: str | None, root: Path, names: Sequence[str]) -> Executor:
    shard = shard_and_name(root, names[0]) if names else (root, "")
    return executor(cluster, shard[0] if shard else root / names[0])


def require_some_picture(finished: list[Part], parts: Parts) -> None:
    problems = [read_inputs(part.files, ["file_name", "problem"]) for part in finished]
    if not any(table["problem"].null_count for table in problems):
        parts.discard()
        first = problems[0].to_pylist()[0]
        raise UserError(f"No picture could be scanned. The first, {first['file_name']}: {first['problem']}.")


def report(path: Path, request: Request, plan: Plan, notes: list[str]) -> ScanSummary:
    name, dataset = plan.change.scan["name"], plan.change.dataset["name"]
    with reading(path) as connection:
        counts, previews = scan_counts(connection, name), preview_count(connection)
        own_previews = preview_count(connection, dataset)
    say(f"The scan {name} holds {counted(counts['images'], 'image')} of the dataset {dataset}, in {path.name}.")
    if counts["skipped"]:
        notes.append(
            f"Skipped {counted(counts['skipped'], 'file')}, listed in the view skipped_images. "
            f"The first is {counts['first_skipped']}."
        )
    if damaged := counts["damaged"]:
        notes.append(
            f"Kept {counted(len(damaged), 'image')} whose file can no longer be used, such as {damaged[0]}. "
            "Restore the file, or add --prune to remove the image."
        )
    if renamed := plan.change.new_names:
        notes.append(f"Found {counted(len(renamed), 'image')} under a new name, such as {min(renamed.values())}.")
    if copies := counts["copies"]:
        notes.append(
            f"Found {counted(sum(map(len, copies)) - len(copies), 'copy', 'copies')} of other pictures, such as "
            f"{copies[0][1]} of {copies[0][0]}. Each is ranked; a sheet shows a picture once with --unique."
        )
    if request.listing.passed_over:
        notes.append(request.listing.passed_over_text())
    if gone := plan.change.remove:
        notes.append(
            f"Removed {counted(len(gone), 'image')} whose file is gone or damaged, such as {gone[0]}. "
            "One that another scan holds stays there, with its preview."
        )
    elif gone := plan.missing:
        notes.append(
            f"Kept {counted(len(gone), 'image')} with no file now, such as {gone[0]}. "
            "To remove what is gone, add --prune."
        )
    if 0 < counts["labelled"] < counts["images"]:
        unlabelled = counted(counts["images"] - counts["labelled"], "image")
        notes.append(f"No label source has checked {unlabelled}, which label filters therefore leave out.")
    if request.model.is_inception5h is False:
        notes.append("The weights are not inception5h, so units are not the ones in published studies.")
    if previews:
        pictures = counted(previews, "picture")
        notes.append(f"{path.name} contains a small copy of {pictures}: share it as you would them.")
    if not plan.change.dataset["keeps_previews"]:
        earlier = f" To remove the {own_previews:,} that it has, run {command('drop', 'previews', dataset)}."
        notes.append(
            f"The dataset {dataset} takes no previews until you pass --previews.{earlier * bool(own_previews)}"
        )
    for note in notes:
        say(note)
    return ScanSummary(name, dataset, counts["images"], len(plan.pending), counts["skipped"], len(plan.missing))
