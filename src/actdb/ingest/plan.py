"""Comparing a folder with the index: which dataset and scan it is, and what is left to do."""

import math
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from actdb.advice import command
from actdb.errors import UserError
from actdb.index import scans as stored
from actdb.index.connection import Connection
from actdb.index.publish.images import ScanChange
from actdb.ingest.listing import Listing
from actdb.ingest.models.model import Model
from actdb.ingest.names import checked_name
from actdb.ingest.picture_checks import file_hashes, unreadable
from actdb.ingest.scanner import NOT_FINITE
from actdb.messages import counted

SAMPLE = 200  # Files hashed to tell whether a folder is a known dataset.


@dataclass(frozen=True)
class Request:
    listing: Listing
    model: Model
    model_fingerprint: str
    layers: Sequence[str]
    dataset: str | None
    scan: str | None
    previews: bool | None  # None for what the dataset was last given.
    probe: bool
    prune: bool
    adopts: tuple[str, ...]
    white: float | None  # None for the dataset's own.


@dataclass(frozen=True)
class Plan:
    change: ScanChange
    dataset_id: int | None
    scan_id: int | None
    layers: tuple[str, ...]  # Those that any pending file needs.
    pending: list[str]
    missing: list[str]
    is_new: bool
    changes_index: bool
    loss: str | None  # What it would remove, if that is so much that the user must be asked.


def plan_scan(connection: Connection | None, request: Request) -> Plan:
    """Without a connection, the plan for a new index."""
    listing = request.listing
    dataset = find_dataset(connection, request) if connection else None
    row = dataset_row(request, dataset, stored.datasets(connection) if connection else [])
    scan_name, scan = find_scan(stored.scans(connection) if connection else [], request, row["name"])
    change = ScanChange(row, *scan_and_model_rows(request, scan_name), request.adopts)
    images = stored.current_images(connection, dataset["dataset_id"]) if connection and dataset else {}
    held = stored.stored_scan(connection, scan["scan_id"]) if connection and scan else stored.StoredScan()
    layers = wanted_layers(request, list(held.layers))

    skipped = still_unusable(listing, held.skipped, row["white"])
    renamed = find_renamed(listing, images, skipped)
    change.new_names = {images[old].input_key: new for old, new in renamed.items()}
    images = {renamed.get(name, name): image for name, image in images.items()}
    in_scan = {renamed.get(name, name) for name in held.file_names}

    touched = [name for name, stamp in listing.stamps.items() if name in images and images[name].stamp != stamp]
    hashes = file_hashes(listing.root, [name for name in touched if name not in skipped])
    changed = {name for name, sha256 in hashes.items() if sha256 != images[name].sha256}
    change.new_stamps = {images[name].input_key: listing.stamps[name] for name in hashes.keys() - changed}

    pending: list[str] = []
    needed: set[str] = set()
    for name in listing.stamps:
        if name in skipped:
            continue
        image = None if name in changed else images.get(name)
        lacking = [layer for layer in layers if not image or image.input_key not in held.layers.get(layer, ())]
        # One picture is enough to have the model loaded, and with it the untested layers tested.
        if lacking or (row["keeps_previews"] and image and not image.has_preview) or (held.untested and not pending):
            pending.append(name)
            needed.update(lacking or layers[:1], held.untested)

    missing = sorted(in_scan - listing.stamps.keys())
    damaged = in_scan & (
        skipped.intersection(touched) | unreadable(listing.root, changed if request.prune else (), row["white"])
    )
    change.remove = sorted({*missing, *damaged}) if request.prune else []
    change.no_longer_skipped = sorted(held.skipped.keys() - skipped)
    moved = not dataset or any(dataset[column] != value for column, value in row.items())
    edits = (change.adopts, change.new_names, change.new_stamps, change.remove, change.no_longer_skipped)
    is_elsewhere = bool(dataset and dataset["root"] != row["root"])
    return Plan(
        change,
        dataset["dataset_id"] if dataset else None,
        scan["scan_id"] if scan else None,
        tuple(layer for layer in layers if layer in needed),
        pending,
        missing,
        is_new=not scan,
        changes_index=bool(pending or any(edits) or moved),
        loss=great_loss(scan_name, in_scan, set(change.remove), changed & in_scan, is_elsewhere),
    )


def dataset_row(request: Request, dataset: dict[str, Any] | None, others: list[dict[str, Any]]) -> dict[str, Any]:
    listing, previews = request.listing, request.previews
    if previews is None:  # Pictures that were kept out stay out, also under another dataset's name.
        overlapping = (other for other in others if overlap(Path(other["root"]), listing.root))
        previews = all(other["keeps_previews"] for other in ([dataset] if dataset else overlapping))
    return {
        "name": dataset["name"] if dataset else checked_name(request.dataset or listing.name, "--dataset"),
        "location": str(listing.location),
        "root": str(listing.root),
        "is_probe": request.probe or bool(dataset and dataset["is_probe"]),
        "keeps_previews": previews,
        "white": white_of(dataset, request.white),
    }


def white_of(dataset: dict[str, Any] | None, given: float | None) -> float | None:
    """All the pictures of a dataset are read one way, or its scans would mix brightnesses."""
    if given is not None and not 0 < given < math.inf:
        raise UserError(f"--white must be a number above 0, not {given}.")
    held = dataset["white"] if dataset else None
    if dataset and given not in (None, held or 65535):
        raise UserError(
            f"The dataset {dataset['name']} was read with white at {held or 65535:g}. Name a new one with --dataset."
        )
    return given or held


def overlap(one: Path, other: Path) -> bool:
    return one.is_relative_to(other) or other.is_relative_to(one)


def scan_and_model_rows(request: Request, name: str) -> tuple[dict[str, Any], dict[str, Any]]:
    model, identity = request.model, {"model_fingerprint": request.model_fingerprint}
    scan = {
        "name": name,
        "model": model.name,
        "model_source": model.source,
        "weights_file": str(model.weights) if model.weights else None,
        "weights_sha256": model.weights_sha256,
        "is_inception5h": model.is_inception5h,
    }
    return scan | identity, identity | {"files_fingerprint": model.files_fingerprint, "response": model.response}


def still_unusable(listing: Listing, skipped: dict[str, tuple[str, str]], white: float | None) -> set[str]:
    """Each skipped file is read again, since the fault may have lain with a disk, a library or an earlier actdb."""
    reasons = {name: reason for name, (stamp, reason) in skipped.items() if listing.stamps.get(name) == stamp}
    by_model = {name for name, reason in reasons.items() if reason.startswith(NOT_FINITE)}
    return by_model | unreadable(listing.root, reasons.keys() - by_model, white)


def find_renamed(listing: Listing, images: dict[str, stored.StoredImage], skipped: set[str]) -> dict[str, str]:
    """The new name of each image whose file is gone, and whose bytes have come under a name that is new."""
    gone: dict[str, list[str]] = {}
    for name in sorted(images.keys() - listing.stamps.keys(), reverse=True):
        gone.setdefault(images[name].sha256, []).append(name)
    sizes = {size_in(images[name].stamp) for names in gone.values() for name in names}
    new = [name for name, stamp in listing.stamps.items() if sizes and name not in images and size_in(stamp) in sizes]
    hashes = file_hashes(listing.root, [name for name in new if name not in skipped])
    return {gone[sha256].pop(): name for name, sha256 in hashes.items() if sha256 and gone.get(sha256)}


def size_in(stamp: str) -> str:
    return stamp.partition(":")[0]


def great_loss(scan: str, images: set[str], removed: set[str], replaced: set[str], is_elsewhere: bool) -> str | None:
    """Losing half of a scan, or any of it to another folder, is more often a wrong folder than a wish."""
    lost = removed | replaced
    if not lost or not (is_elsewhere or (2 * len(lost) >= len(images) and (removed or len(lost) > 1))):
        return None
    causes = {"whose files are gone or damaged": removed, "whose files hold other pictures here": replaced - removed}
    which = " and ".join(f"{len(names):,} {cause}" for cause, names in causes.items() if names)
    origin = ", which was made from another folder" * is_elsewhere
    held = f"Of the {counted(len(images), 'image')} in the scan {scan}{origin}"
    return f"{held}, this removes {which}, such as {min(lost)}."


def wanted_layers(request: Request, held: list[str]) -> list[str]:
    """A scan stays whole: new pictures get the layers that it has, as well as those asked for."""
    default = ["mixed4e"] if request.model.kind == "inception" and not held else []
    layers = list(dict.fromkeys([*held, *(request.layers or default)]))
    if not layers:
        lister = command("layers", request.model.source) if request.model.source else "actdb.list_layers(model)"
        raise UserError(f"Name a layer with --layer. {lister} lists them.")
    if len({layer.lower() for layer in layers}) < len(layers):
        raise UserError(f"Of {', '.join(layers)}, two differ only in letter case. One scan cannot hold both.")
    return layers


def find_scan(scans: list[dict[str, Any]], request: Request, dataset: str) -> tuple[str, dict[str, Any] | None]:
    model = request.model
    its_own = [s for s in scans if s["model_fingerprint"] == request.model_fingerprint or s["name"] in request.adopts]
    alike = [scan for scan in its_own if scan["dataset"] == dataset]
    usual_name = f"{model.name.rpartition('/')[2].rpartition(':')[2]}-{dataset}"
    name = checked_name(request.scan or (alike[0]["name"] if alike else usual_name), "--scan")
    scan = next((scan for scan in scans if scan["name"] == name), None)
    if scan and scan not in alike:
        if scan["dataset"] != dataset:
            difference = f"is of the dataset {scan['dataset']}"
        elif scan["weights_sha256"] != model.weights_sha256:
            difference = f"has other weights (sha256 {scan['weights_sha256'][:12]}, not {model.weights_sha256[:12]})"
        elif scan["files_fingerprint"] == model.files_fingerprint:
            difference = (
                "has the same weights, but this model computes other values, as it would with a hook or another setting"
                if scan["response"]
                else "is from an older actdb, and this model cannot be shown to give its values from its pictures"
            )
        else:
            difference = "has another model or preprocessing"
        raise UserError(
            f"The scan {name} {difference}. Name a new one with --scan, or first run {command('drop', 'scan', name)}."
        )
    return name, scan


def find_dataset(connection: Connection, request: Request) -> dict[str, Any] | None:
    """The dataset that these pictures are: the one last seen here, or the one with these contents."""
    listing = request.listing
    name = request.dataset or listing.name
    datasets = sorted(stored.datasets(connection), key=lambda dataset: dataset["name"] != name)
    candidates = [dataset for dataset in datasets if request.dataset in (None, dataset["name"])]
    if any(dataset["name"] == name and dataset["kind"] != "images" for dataset in datasets):
        raise UserError(f"The dataset {name} is of text. Give these pictures another name with --dataset.")
    candidates = [dataset for dataset in candidates if dataset["kind"] == "images"]
    for dataset in candidates:
        if dataset["location"] == str(listing.location):
            if dataset["root"] != str(listing.root) and likeness(connection, dataset, listing) <= 0.5:
                raise UserError(f"{listing.location} now lists files under another folder. Pass a new --dataset.")
            return dataset
    for dataset in candidates:
        if request.dataset:
            if likeness(connection, dataset, listing) > 0.5:
                return dataset
        # Its folder may only be unmounted, so unless the user names it, nothing but a plain copy takes its place.
        elif dataset["name"] == name or not has_files(Path(dataset["location"])):
            if likeness(connection, dataset, listing, exactly=True) == 1:
                return dataset
            if dataset["name"] != name and likeness(connection, dataset, listing) > 0.5:
                raise UserError(
                    f"{listing.location} holds most of the dataset {dataset['name']}, whose folder is gone, but not "
                    f"exactly its pictures. If it is that dataset, moved and changed, pass --dataset "
                    f"{shlex.quote(dataset['name'])}. To keep both, pass --dataset {shlex.quote(name)}."
                )
    if candidates and candidates[0]["name"] == name:
        raise UserError(
            f"The dataset {name} is {candidates[0]['location']}, and {listing.location} holds other pictures, "
            "or has them under other paths. Give these a new name with --dataset."
            + f" If they are that dataset, moved and changed, pass --dataset {shlex.quote(name)}."
            * (not request.dataset)
        )
    return None


def has_files(location: Path) -> bool:
    return location.is_file() or (location.is_dir() and any(location.iterdir()))


def likeness(connection: Connection, dataset: dict[str, Any], listing: Listing, exactly: bool = False) -> float:
    """The share of a dataset's images that are in the listing unchanged. `exactly` also asks for nothing else."""
    images = stored.current_images(connection, dataset["dataset_id"])
    shared = sorted(images.keys() & listing.stamps.keys())
    extra = listing.stamps.keys() - images.keys() - stored.skipped_names(connection, dataset["dataset_id"])
    if not shared or (exactly and (extra or len(shared) < len(images))):
        return 0
    hashes = file_hashes(listing.root, shared if exactly else shared[:: len(shared) // SAMPLE + 1])
    return (
        sum(sha256 == images[name].sha256 for name, sha256 in hashes.items())
        * len(shared)
        / (len(hashes) * len(images))
    )
