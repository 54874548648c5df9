"""Comparing a folder with the index: which dataset and scan it is, and what is left to do."""

import hashlib
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from actdb.errors import UserError
from actdb.index import scans as stored
from actdb.index.connection import Connection
from actdb.index.publish_scan import ScanChange
from actdb.ingest.devices import cores
from actdb.ingest.listing import Listing
from actdb.ingest.models.identity import Model
from actdb.pictures import PictureFiles, Unreadable

SAMPLE = 200  # Files hashed to tell whether a folder is a known dataset.


@dataclass(frozen=True)
class Request:
    listing: Listing
    model: Model
    layers: Sequence[str]
    dataset: str | None
    scan: str | None
    previews: bool
    probe: bool
    prune: bool


@dataclass(frozen=True)
class Plan:
    change: ScanChange
    dataset_id: int | None
    layers: tuple[str, ...]  # Those that any pending file needs.
    pending: list[str]
    missing: list[str]
    is_new: bool
    changes_index: bool


def plan_scan(connection: Connection | None, request: Request) -> Plan:
    """Without a connection, the plan for a new index."""
    listing, model = request.listing, request.model
    dataset = find_dataset(connection, request) if connection else None
    dataset_row: dict[str, Any] = {
        "name": dataset["name"] if dataset else checked_name(request.dataset or listing.name, "--dataset"),
        "location": str(listing.location),
        "root": str(listing.root),
        "is_probe": request.probe or bool(dataset and dataset["is_probe"]),
    }
    scan_name, scan = find_scan(stored.scans(connection) if connection else [], request, dataset_row["name"])
    change = ScanChange(
        dataset_row,
        {
            "name": scan_name,
            "model": model.name,
            "model_source": model.source,
            "weights_file": str(model.weights) if model.weights else None,
            "weights_sha256": model.weights_sha256,
            "is_inception5h": model.is_inception5h,
            "model_fingerprint": model.fingerprint,
        },
    )
    images = stored.current_images(connection, dataset["dataset_id"]) if connection and dataset else {}
    held = stored.stored_scan(connection, scan["scan_id"]) if connection and scan else stored.StoredScan({}, set(), {})
    layers = wanted_layers(request, list(held.layers))

    skipped = {name for name, stamp in held.skipped.items() if listing.stamps.get(name) == stamp}
    touched = [name for name, stamp in listing.stamps.items() if name in images and images[name].stamp != stamp]
    hashes = file_hashes(listing.root, [name for name in touched if name not in skipped])
    same = {name for name, sha256 in hashes.items() if sha256 == images[name].sha256}
    change.new_stamps = {images[name].image_key: listing.stamps[name] for name in same}

    pending, needed = [], set()
    for name in listing.stamps:
        if name in skipped:
            continue
        image = images.get(name) if name in same or name not in hashes else None
        lacking = [layer for layer in layers if not image or image.image_key not in held.layers.get(layer, ())]
        if lacking or (request.previews and image and not image.has_preview):
            pending.append(name)
            needed.update(lacking or layers[:1])

    missing = sorted(held.file_names - listing.stamps.keys())
    change.remove = missing if request.prune else []
    change.no_longer_skipped = sorted(held.skipped.keys() - skipped)
    moved = not dataset or any(dataset[column] != value for column, value in dataset_row.items())
    changes = bool(pending or change.new_stamps or change.remove or change.no_longer_skipped or moved)
    needed_layers = tuple(layer for layer in layers if layer in needed)
    return Plan(change, dataset["dataset_id"] if dataset else None, needed_layers, pending, missing, not scan, changes)


def checked_name(name: str, option: str) -> str:
    if not name.strip() or name != name.strip() or "/" in name or not name.isprintable():
        raise UserError(
            f"{name!r} cannot be a name: it needs printable text, with no slash or outer space. Pass {option}."
        )
    return name


def wanted_layers(request: Request, held: list[str]) -> list[str]:
    """A scan stays whole: new pictures get the layers that it has, as well as those asked for."""
    default = ["mixed4e"] if request.model.kind == "inception" and not held else []
    layers = list(
        dict.fromkeys([*held, *(map(request.model.layer_name, request.layers) if request.layers else default)])
    )
    if not layers:
        raise UserError(f"Name a layer with --layer. `actdb layers {request.model.source or 'MODEL'}` lists them.")
    if len({layer.lower() for layer in layers}) < len(layers):
        raise UserError(f"Of {', '.join(layers)}, two differ only in letter case. One scan cannot hold both.")
    return layers


def find_scan(scans: list[dict[str, Any]], request: Request, dataset: str) -> tuple[str, dict[str, Any] | None]:
    model = request.model
    alike = [s for s in scans if s["dataset"] == dataset and s["model_fingerprint"] == model.fingerprint]
    usual_name = f"{model.name.rpartition('/')[2].rpartition(':')[2]}-{dataset}"
    name = checked_name(request.scan or (alike[0]["name"] if alike else usual_name), "--scan")
    scan = next((scan for scan in scans if scan["name"] == name), None)
    if scan and scan not in alike:
        if scan["dataset"] != dataset:
            difference = f"is of the dataset {scan['dataset']}"
        elif scan["weights_sha256"] != model.weights_sha256:
            difference = f"has other weights (sha256 {scan['weights_sha256'][:12]}, not {model.weights_sha256[:12]})"
        else:
            difference = "has another model or preprocessing"
        raise UserError(f"The scan {name} {difference}. Name a new one with --scan, or `actdb drop scan` the old.")
    return name, scan


def find_dataset(connection: Connection, request: Request) -> dict[str, Any] | None:
    """The dataset that these pictures are: the one last seen here, or the one with these contents."""
    listing = request.listing
    name = request.dataset or listing.name
    datasets = sorted(stored.datasets(connection), key=lambda dataset: dataset["name"] != name)
    candidates = [dataset for dataset in datasets if request.dataset in (None, dataset["name"])]
    for dataset in candidates:
        if dataset["location"] == str(listing.location):
            if dataset["root"] != str(listing.root) and likeness(connection, dataset, listing) <= 0.5:
                raise UserError(f"{listing.location} now lists files under another folder. Pass a new --dataset.")
            return dataset
    for dataset in candidates:
        if request.dataset or not has_files(Path(dataset["location"])):
            if likeness(connection, dataset, listing) > 0.5:
                return dataset
        # The old folder is still there, so this is another dataset unless it is a plain copy under the same name.
        elif dataset["name"] == name and likeness(connection, dataset, listing, exactly=True) == 1:
            return dataset
    if candidates and candidates[0]["name"] == name:
        raise UserError(
            f"The dataset {name} is {candidates[0]['location']}, and {listing.location} holds other pictures, "
            "or has them under other paths. Give these a new name with --dataset."
        )
    return None


def has_files(location: Path) -> bool:
    return location.is_file() or (location.is_dir() and any(location.iterdir()))


def likeness(connection: Connection, dataset: dict[str, Any], listing: Listing, exactly: bool = False) -> float:
    """The share of a dataset's images that are in the listing unchanged. `exactly` also asks for nothing else."""
    images = stored.current_images(connection, dataset["dataset_id"])
    shared = sorted(images.keys() & listing.stamps.keys())
    if not shared or (
        exactly and listing.stamps.keys() - images.keys() - stored.skipped_names(connection, dataset["dataset_id"])
    ):
        return 0
    hashes = file_hashes(listing.root, shared if exactly else shared[:: len(shared) // SAMPLE + 1])
    return (
        sum(sha256 == images[name].sha256 for name, sha256 in hashes.items())
        * len(shared)
        / (len(hashes) * len(images))
    )


def file_hashes(root: Path, names: Sequence[str]) -> dict[str, str | None]:
    """None for a file that cannot be read."""
    files = PictureFiles(root)

    def sha256(name: str) -> str | None:
        try:
            return hashlib.sha256(files.read(name)).hexdigest()
        except (OSError, KeyError, Unreadable):
            return None

    def hash_all(share: Sequence[str]) -> dict[str, str | None]:
        return {name: sha256(name) for name in share}

    with ThreadPoolExecutor(cores()) as pool:
        shares = pool.map(hash_all, (names[start : start + 100] for start in range(0, len(names), 100)))
        return {name: digest for share in shares for name, digest in share.items()}
