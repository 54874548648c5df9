"""Recomputing some of a scan's passages the plain way: eager torch, one passage at a time, reduced in NumPy."""

import json
from pathlib import Path
from typing import Any

import torch

from actdb.index.bases import model_layers
from actdb.index.consistency import sample_passages, stored_activations
from actdb.index.reading import reading
from actdb.ingest.bases.stored import reloaded
from actdb.ingest.devices import true_float32
from actdb.ingest.differences import differences
from actdb.ingest.known_models import checkpoint_of_scan
from actdb.ingest.models.language_loading import load_tokenizer
from actdb.ingest.recorder import Recorder
from actdb.ingest.text.network import TextNetwork
from actdb.ingest.text.passages import Cutter
from actdb.ingest.text.scanner import TOLERANCES


def recheck_text(
    path: Path, scan: dict[str, Any], model: Any, sample: int, download: bool
) -> tuple[int, list[str], list[str]]:
    """How many passages were recomputed, what differed, and why any layer was left out."""
    used = json.loads(scan["preprocessing"])
    checkpoint = checkpoint_of_scan(scan, model, download)
    with reading(path) as connection:
        passages = sample_passages(connection, scan["scan_id"], sample)
        stored = stored_activations(connection, scan["scan_id"], [passage["input_key"] for passage in passages])
        bases, read, left_out = reloaded(
            {row["layer"] for row in stored}, model_layers(connection, scan["model_fingerprint"]), download
        )
    tokenizer, network = (
        load_tokenizer(checkpoint),
        TextNetwork(checkpoint, sorted(set(read.values())), used["precision"]),
    )
    prefix, cutter = [tokenizer.bos_token_id] * used["bos"], Cutter(tokenizer, used["context"])
    recorder, problems = Recorder([], bases), []
    for passage in passages if read else ():
        tokens, where = cutter.tokens(passage["text"]), f"{passage['name']}, from character {passage['char_start']},"
        if (tokens.starts, tokens.ends) != (passage["token_starts"], passage["token_ends"]):
            problems.append(f"In {scan['name']}, {where} has wrong tokens.")
            continue
        with true_float32():
            tapped = {
                name: values[:, len(prefix) :] for name, values in network(torch.tensor([prefix + tokens.ids])).items()
            }
            for row in (row for row in stored if row["input_key"] == passage["input_key"] and row["layer"] in read):
                values = recorder.values(row["layer"], tapped)[0].T.numpy()
                if wrong := differences(values, row, TOLERANCES[used["precision"]]):
                    problems.append(f"In {scan['name']}, {row['layer']} of {where} has a wrong {wrong}.")
    return len(passages) * bool(read), problems, left_out
