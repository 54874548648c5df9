"""Why a unit fired: what each of its input channels added at its two peaks in every image."""

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow.parquet as pq

from actdb.errors import UserError
from actdb.index.attributions import Peaks, publish_unit, stored_peaks
from actdb.index.connection import index_path
from actdb.index.lock import exclusive
from actdb.index.reading import reading
from actdb.index.resolver import Unit, find_scan, find_unit
from actdb.index.writing import writing
from actdb.ingest.images import FIRST_SHARD, LARGEST_SHARD, scan_executor
from actdb.ingest.models.model import Model
from actdb.ingest.parts import Part, Parts
from actdb.ingest.picture_checks import file_hashes
from actdb.ingest.runner import Job, Work, run
from actdb.ingest.weights import inception_of, require_inception
from actdb.messages import counted, say
from actdb.pictures import FULL_RANGE

MOST_UNITS = 64

PeaksOfUnits = Mapping[Unit, Mapping[str, Peaks]]


@dataclass(frozen=True)
class AttributionSummary:
    scan: str
    added: dict[str, int]  # For each unit, the images that this call added.
    left_out: dict[str, str]  # Why each other image's file could not be used.


def ingest_attributions(
    units: Sequence[str] | str,
    *,
    scan: str | None = None,
    weights: str | os.PathLike[str] | None = None,
    device: str = "auto",
    cluster: str | None = None,
    db: str | os.PathLike[str] | None = None,
) -> AttributionSummary:
    """Do what `actdb ingest attributions` does, for a unit or several of one scan."""
    names = [name for given in ([units] if isinstance(units, str) else units) for name in given.split(",")]
    if not 1 <= len(names) <= MOST_UNITS:
        raise UserError(f"Name from 1 to {MOST_UNITS} units, such as --unit 4e:55.")
    path = index_path(db)
    with exclusive(path):
        with reading(path) as connection:
            found = [find_unit(connection, name, scan) for name in names]
            if len(scans := sorted({unit.scan for unit in found})) > 1:
                raise UserError(f"These units are of different scans: {', '.join(scans)}. Name one with --scan.")
            chosen = find_scan(connection, scans[0])
            require_inception(chosen, "attributions")
            peaks = {unit: stored_peaks(connection, unit) for unit in sorted(set(found))}
        lacking = {unit: held for unit, held in peaks.items() if not all(p.is_attributed for p in held.values())}
        items, left_out = usable_files(Path(chosen["root"]), lacking)
        added = dict.fromkeys(map(str, peaks), 0)
        settings = [chosen["model_fingerprint"], list(map(str, lacking))]
        parts = Parts(path, f"attributions {chosen['name']} {list(added)}", settings)
        if items:
            model = inception_of(chosen, weights)
            job = attribution_job(
                model, root := Path(chosen["root"]), lacking, items, device, chosen["white"] or FULL_RANGE
            )
            finished = run(job, parts, scan_executor(cluster, root, [items[0].partition(" ")[2]]))
            added |= publish(path, lacking, finished)
            for part in finished:
                left_out |= {
                    row["file_name"]: row["problem"] for row in pq.read_table(part.files["problems"]).to_pylist()
                }
        if items or not lacking:  # With nothing lacking, any parts are from a kill just after publishing.
            parts.discard()
    report(chosen, peaks, added, left_out)
    return AttributionSummary(chosen["name"], added, left_out)


def usable_files(root: Path, lacking: PeaksOfUnits) -> tuple[list[str], dict[str, str]]:
    """The items of work, and why each other picture is none. Hashing first saves loading a model for nothing."""
    wanted = {name: p.sha256 for held in lacking.values() for name, p in held.items() if not p.is_attributed}
    hashes = file_hashes(root, sorted(wanted))
    items = [f"{sha256} {name}" for name, sha256 in hashes.items() if sha256 == wanted[name]]
    left_out = {
        name: "it has changed since the scan" if sha256 else "it is gone"
        for name, sha256 in hashes.items()
        if sha256 != wanted[name]
    }
    return items, left_out


def attribution_job(model: Model, root: Path, peaks: PeaksOfUnits, items: list[str], device: str, white: float) -> Job:
    def start() -> Work:
        from actdb.ingest.attributor import Attributor  # With torch.

        return Attributor(model, root, peaks, device, white)

    return Job("Attributing", "images", items, start, FIRST_SHARD, LARGEST_SHARD)


def publish(path: Path, lacking: PeaksOfUnits, finished: list[Part]) -> dict[str, int]:
    added = {}
    with writing(path) as connection:
        for unit, held in lacking.items():
            files = [part.files[str(unit)] for part in finished]
            about = json.loads(pq.read_schema(files[0]).metadata[b"about"])
            wanted = {name: peaks.input_key for name, peaks in held.items() if not peaks.is_attributed}
            added[str(unit)] = publish_unit(connection, unit, about, files, wanted)
            if about["source_layer"].endswith("_bottleneck"):
                say(f"{unit} is in a {about['branch']} branch, so its inputs are channels of {about['source_layer']}.")
    return added


def report(scan: dict[str, Any], peaks: PeaksOfUnits, added: dict[str, int], left_out: dict[str, str]) -> None:
    counts = {unit: sum(p.is_attributed for p in held.values()) + added[str(unit)] for unit, held in peaks.items()}
    for unit, count in counts.items():
        if count:
            news = f"{added[str(unit)]:,} new" if added[str(unit)] else "nothing was new"
            say(f"{unit} has attributions for {count:,} of {counted(len(peaks[unit]), 'image')}: {news}.")
    if left_out:
        first = min(left_out)
        message = (
            f"Left out {counted(len(left_out), 'image')} of {scan['root']}. The first is {first}: {left_out[first]}.\n"
            "If pictures have moved or changed, run the scan's ingest again on them, and then this."
        )
        if not all(counts.values()):
            raise UserError(message)
        say(message)
