"""Comparing a corpus with the index: which dataset and scan it is, and what is left to do."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from actdb.advice import command
from actdb.errors import UserError
from actdb.files import fingerprint
from actdb.index import scans as stored
from actdb.index.bases import compared_layers, model_layers, scan_layers
from actdb.index.connection import Connection
from actdb.index.documents import StoredDocument, skipped_documents, stored_documents
from actdb.index.publish.documents import label_digests
from actdb.index.publish.scans import ScanRows
from actdb.ingest.bases.basis import Basis
from actdb.ingest.bases.choice import joins_bases, require_given, require_own_names, wanted_pairs
from actdb.ingest.models.language import Checkpoint
from actdb.ingest.models.response import Response
from actdb.ingest.names import checked_name
from actdb.ingest.text.documents import Documents
from actdb.layer_names import space_of
from actdb.messages import counted

USUAL_CONTEXT = 128
SHORTEST_CONTEXT, LONGEST_CONTEXT = 8, 32_768
PRECISIONS = ("float32", "bfloat16")

Row = dict[str, Any]


@dataclass(frozen=True)
class TextRequest:
    """A setting that is None is taken from the scan, if there is one."""

    documents: Documents
    location: str
    usual_name: str
    checkpoint: Checkpoint
    layers: Sequence[str]
    bases: Sequence[Basis]
    context: int | None
    bos: bool | None
    precision: str
    maps: bool | None
    dataset: str | None
    scan: str | None
    prune: bool


@dataclass(frozen=True)
class TextPlan:
    rows: ScanRows
    scan_id: int | None
    preprocessing: Row
    response: Response | None
    held_layers: dict[str, Row]
    layers: list[str]  # Those that are to be scanned.
    bases: Sequence[Basis]
    dense_storage: str
    pairs: set[tuple[str, str]]  # Of layers whose directions have yet to be compared.
    new_documents: set[str]
    leaving: set[str]
    missing: list[str]
    changes_index: bool
    loss: str | None  # What it would remove, if that is so much that the user must be asked.

    @property
    def most_tokens(self) -> int:
        return int(self.preprocessing["context"] - self.preprocessing["bos"])

    @property
    def adds_layers(self) -> bool:
        return not self.held_layers.keys() >= set(self.layers)


def plan_text(connection: Connection | None, request: TextRequest, has_bos: bool) -> TextPlan:
    """Without a connection, the plan for a new index. `has_bos` is whether the tokenizer has a start-of-text token."""
    checkpoint, documents, bases = request.checkpoint, request.documents, request.bases
    files = fingerprint([checkpoint.files_fingerprint(), request.precision])
    dataset = find_dataset(connection, request) if connection else None
    dataset_name = dataset["name"] if dataset else checked_name(request.dataset or request.usual_name, "--dataset")
    scans = stored.scans(connection) if connection else []
    name, scan, preprocessing = find_scan(scans, request, dataset_name, files, has_bos)
    scan_id = scan["scan_id"] if scan else None

    held = stored_documents(connection, dataset["dataset_id"], scan_id) if connection and dataset else {}
    in_scan = {sha256 for sha256, document in held.items() if document.is_in_scan}
    new_documents, absent = documents.names.keys() - in_scan, in_scan - documents.names.keys()
    names = set(documents.names.values())
    replaced = {sha256 for sha256 in absent if held[sha256].name in names}
    leaving = absent if request.prune else replaced

    held_layers = scan_layers(connection, scan_id) if connection and scan_id else {}
    known = model_layers(connection, files) if connection else {}
    asked = [*request.layers, *(basis.name for basis in bases)]
    asked = asked or (
        [] if held_layers else [f"mlp{(checkpoint.setting('n_layer', 'num_hidden_layers', 'num_layers') or 0) // 2}"]
    )
    every = list(dict.fromkeys([*held_layers, *asked]))
    layers = every if new_documents else [layer for layer in every if layer not in held_layers]
    require_own_names(bases, request.layers, known)
    require_given(layers, bases, known)
    spaces = {layer: space_of(layer) for layer in every if not known.get(layer)}
    spaces |= {basis.name: space_of(basis.target) for basis in bases}
    compared = compared_layers(connection, scan_id) if connection and scan_id else set()

    rows = ScanRows(
        {
            "name": dataset_name,
            "kind": "text",
            "location": request.location,
            "root": request.location,
            "is_probe": False,
        },
        {"name": name, "model": checkpoint.short_name, "model_source": checkpoint.name, "model_fingerprint": files}
        | {"weights_sha256": checkpoint.weights_sha256},
        {"model_fingerprint": files, "files_fingerprint": files, "response": None},
    )
    pairs = wanted_pairs(spaces, bases) - compared
    is_same = connection and dataset and is_as_stored(connection, dataset, request, held)
    is_elsewhere = bool(dataset and dataset["location"] != request.location)
    loss = None
    if leaving and (is_elsewhere or (2 * len(leaving) >= len(in_scan) and len(leaving) > 1)):
        loss = (
            f"Of the {counted(len(in_scan), 'document')} in the scan {name}, this removes {len(leaving):,} that are "
            f"gone or whose names now have other texts, such as {min(held[sha256].name for sha256 in leaving)}."
        )
    return TextPlan(
        rows,
        scan_id,
        preprocessing,
        next((other["response"] for other in scans if other["model_fingerprint"] == files), None),
        held_layers,
        layers,
        bases,
        dense_storage(request, held_layers, asked),
        pairs,
        new_documents,
        leaving,
        sorted(held[sha256].name for sha256 in absent - leaving),
        bool(layers or leaving or joins_bases(pairs, bases) or not is_same),
        loss,
    )


def is_as_stored(connection: Connection, dataset: Row, request: TextRequest, held: dict[str, StoredDocument]) -> bool:
    """Whether the index has these documents' names and labels, and knows where they are."""
    documents, dataset_id = request.documents, dataset["dataset_id"]
    return (
        dataset["location"] == request.location
        and all(held.get(sha256, ())[:2] == (name, True) for sha256, name in documents.names.items())
        and documents.digests().items() <= label_digests(connection, dataset_id).items()
        and documents.skipped.items() <= skipped_documents(connection, dataset_id).items()
    )


def dense_storage(request: TextRequest, held: dict[str, Row], asked: list[str]) -> str:
    """How new dense layers are stored. One that is held cannot change, or some passages would lack their maps."""
    dense = {name: "maps" in layer["storage"] for name, layer in held.items() if layer["storage"] != "nonzeros"}
    for name in asked or dense:
        if name in dense and request.maps not in (None, dense[name]):
            raise UserError(
                f"{name} was scanned {'with' if dense[name] else 'without'} the value of every token. To change that, "
                f"first run {command('drop', 'layer', name)}."
            )
    return "peaks and maps" if (all(dense.values()) if request.maps is None else request.maps) else "peaks"


def find_dataset(connection: Connection, request: TextRequest) -> Row | None:
    """The dataset that was named, or else the one last seen here, or the one of this name if it has these documents."""
    datasets, name = stored.datasets(connection), request.dataset or request.usual_name
    here = (each for each in datasets if each["kind"] == "text" and request.location == each["location"] != "")
    if not request.dataset and (dataset := next(here, None)):
        return dataset
    dataset = next((each for each in datasets if each["name"] == name), None)
    if dataset and dataset["kind"] != "text":
        raise UserError(f"The dataset {name} is of images. Give this corpus another name with --dataset.")
    if dataset and not request.dataset:
        held = stored_documents(connection, dataset["dataset_id"], None)
        if 2 * len(held.keys() & request.documents.names.keys()) <= len(held):
            raise UserError(
                f"The dataset {name} has other documents than these. Give these a new name with --dataset, or pass "
                f"--dataset {name} to add them to it."
            )
    return dataset


def find_scan(
    scans: list[Row], request: TextRequest, dataset: str, files: str, has_bos: bool
) -> tuple[str, Row | None, Row]:
    """The scan's name, its row if it exists, and how it turns documents into the model's input."""
    longest, bos = settings_allowed(request, has_bos)

    def suits(scan: Row) -> bool:
        if (scan["dataset"], scan["model_fingerprint"]) != (dataset, files):
            return False
        used = json.loads(scan["preprocessing"])
        return request.context in (None, used["context"]) and used["context"] <= longest and bos in (None, used["bos"])

    by_name = {scan["name"]: scan for scan in scans}
    if found := next((scan for scan in scans if request.scan in (None, scan["name"]) and suits(scan)), None):
        return found["name"], found, json.loads(found["preprocessing"])
    used = {
        "context": request.context or min(USUAL_CONTEXT, longest),
        "bos": has_bos if bos is None else bos,
        "precision": request.precision,
    }
    name = checked_name(request.scan or f"{request.checkpoint.short_name}-{dataset}", "--scan")
    if taken := by_name.get(name):
        if taken["dataset"] != dataset:
            difference = f"is of the dataset {taken['dataset']}"
        elif taken["weights_sha256"] != request.checkpoint.weights_sha256:
            difference = "has other weights"
        else:
            before = json.loads(taken["preprocessing"])
            changed = [
                f"{key} {before.get(key)}, not {value}" for key, value in used.items() if before.get(key) != value
            ]
            difference = f"has {changed[0]}" if changed else "has another configuration or tokenizer"
        raise UserError(
            f"The scan {name} {difference}. Name a new one with --scan, or first run {command('drop', 'scan', name)}."
        )
    return name, None, used


def settings_allowed(request: TextRequest, has_bos: bool) -> tuple[int, bool | None]:
    """The longest context that the model and every SAE can take, and whether a start-of-text token is a must."""
    if request.precision not in PRECISIONS:
        raise UserError(f"--precision is {' or '.join(PRECISIONS)}, not {request.precision!r}.")
    own = request.checkpoint.setting("n_positions", "max_position_embeddings") or LONGEST_CONTEXT
    limits = {request.checkpoint.name: min(own, LONGEST_CONTEXT)}
    limits |= {basis.name: basis.context for basis in request.bases if basis.context}
    strictest = min(limits, key=limits.__getitem__)
    if request.context is not None and not SHORTEST_CONTEXT <= request.context <= limits[strictest]:
        raise UserError(
            f"--context must be from {SHORTEST_CONTEXT} to {limits[strictest]:,}, the most that {strictest} can take."
        )
    wishes = {basis.name: basis.bos for basis in request.bases if basis.bos is not None}
    wishes |= {} if request.bos is None else {"this command": request.bos}
    if len(set(wishes.values())) > 1:
        wanting, other = (next(name for name in wishes if wishes[name] == wish) for wish in (True, False))
        raise UserError(f"A start-of-text token suits {wanting} and not {other}. Scan them apart, each with a --scan.")
    if request.bos and not has_bos:
        raise UserError(f"{request.checkpoint.name} has no start-of-text token to add.")
    return limits[strictest], next((wish and has_bos for wish in wishes.values()), None)
