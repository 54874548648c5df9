"""Whether a model is one that an index has met. Equal files are not enough: it must compute the same."""

import json
import os
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from actdb.errors import UserError
from actdb.files import fingerprint
from actdb.geometry import Preprocessing
from actdb.index.connection import Connection
from actdb.index.scans import models, scans
from actdb.ingest.models.identity import identify
from actdb.ingest.models.language import Checkpoint, find_language_model
from actdb.ingest.models.model import FACTORY, Model
from actdb.ingest.models.response import first_difference

SHA256_LETTERS = 64


class Identity(NamedTuple):
    """`model` has the response that the index expects of it. `adopts` are scans that were filed under another's."""

    fingerprint: str
    model: Model
    adopts: tuple[str, ...] = ()


def recognise(connection: Connection | None, model: Model, root: Path) -> Identity:
    """Who the model is in this index. `root` is one more place to look for the pictures of earlier scans."""
    known = models(connection) if connection else []
    adopts: list[str] = []
    for stored in known:
        assert connection
        its_scans = [scan for scan in scans(connection) if scan["model_fingerprint"] == stored["model_fingerprint"]]
        if not (could_be(model, stored) or any(could_be(model, scan) for scan in its_scans)):
            continue
        same_files = stored["files_fingerprint"] == model.files_fingerprint
        if same_files and model.kind != "python":
            return Identity(stored["model_fingerprint"], replace(model, response=stored["response"]))
        # A change may show only on real pictures. Where no response was kept, those are all there is to go by.
        from actdb.ingest.scan_check import reproduces

        verdicts = {scan["name"]: reproduces(connection, scan, model, root) for scan in its_scans}
        made = [name for name, verdict in verdicts.items() if verdict]
        if False not in verdicts.values() and (made or (same_files and (stored["response"] or not its_scans))):
            return Identity(stored["model_fingerprint"], model)
        if not stored["response"]:  # Format 1 took a model and its ablation for one.
            adopts += made
    taken = {stored["model_fingerprint"] for stored in known}
    variants = (fingerprint([model.files_fingerprint, number]) for number in range(len(taken) + 1))
    return Identity(next(name for name in (model.files_fingerprint, *variants) if name not in taken), model, (*adopts,))


def could_be(model: Model, stored: dict[str, Any]) -> bool:
    """`stored` is a row of models, or a scan. Format 1 kept no response, and hashed some models' files otherwise."""
    if stored["files_fingerprint"] == model.files_fingerprint:
        return not (stored["response"] and model.response and first_difference(stored["response"], model.response))
    if stored["response"] or stored.get("model") != model.name or model.kind not in ("timm", "transformers"):
        return False
    return stored["weights_sha256"] == model.weights_sha256 or len(stored["weights_sha256"]) != SHA256_LETTERS


def model_of_scan(
    scan: dict[str, Any], model: Any = None, weights: str | os.PathLike[str] | None = None, download: bool = False
) -> Model:
    """The very model that made a scan, given its row in the store. `model` and `weights` say where it is now."""
    source = scan["model_source"]
    # An index may come from anyone, so code that it names is never run unasked, nor a model fetched.
    if model is None and (source is None or FACTORY.fullmatch(source)):
        how = "with --model" if source else "in Python, as model=, or name a function that makes it with --model"
        raise UserError(f"The scan {scan['name']} ran your own code ({scan['model']}). Pass that again {how}.")
    weights = weights or scan["weights_file"]
    if weights and not Path(weights).expanduser().is_file():
        if not scan["is_inception5h"]:
            raise UserError(f"The weights of {scan['name']} are not at {weights}. Pass them with --weights.")
        weights = None
    used = Preprocessing(**json.loads(scan["preprocessing"]))
    given = source if model is None else model
    found = [identify(given, weights, None, download=download or model is not None)]
    if found[0].files_fingerprint != scan["files_fingerprint"]:
        found.insert(0, identify(given, weights, used, download=False))
    exact = [each for each in found if each.files_fingerprint == scan["files_fingerprint"]]
    for each in exact or found[::-1]:
        if could_be(each, scan):
            return replace(each, response=each.response or scan["response"])
    if exact:
        raise UserError(
            f"This has the weights of {scan['name']}, but computes other values. Has it a hook, or other settings?"
        )
    raise UserError(
        f"These are not the model and weights that made {scan['name']}: {scan['model']}, sha256 "
        f"{scan['weights_sha256'][:12]}. Pass those."
    )


def checkpoint_of_scan(scan: dict[str, Any], model: Any = None, download: bool = False) -> Checkpoint:
    """The same for a scan of text."""
    checkpoint = find_language_model(str(model or scan["model_source"]), download or model is not None)
    precision = json.loads(scan["preprocessing"])["precision"]
    if fingerprint([checkpoint.files_fingerprint(), precision]) != scan["files_fingerprint"]:
        raise UserError(f"{checkpoint.name} is not the model that made {scan['name']}. Pass that with --model.")
    return checkpoint
