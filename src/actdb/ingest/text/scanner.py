"""The shard function of a scan of text: passages in, Parquet tables out. It is the same here and on a cluster."""

import json
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from importlib.metadata import version
from itertools import batched, groupby
from typing import Any

import pyarrow as pa
import torch
from torch import Tensor

from actdb.errors import UserError
from actdb.index.publish.layers import layer_table_name
from actdb.index.publish.scans import INPUTS
from actdb.ingest.bases.basis import Basis, sources_of
from actdb.ingest.devices import CheckedDevice, choose_device, is_close, true_float32, within_memory
from actdb.ingest.models.language import Checkpoint
from actdb.ingest.models.products import Products, UsingProducts, shared_out
from actdb.ingest.models.response import Response
from actdb.ingest.parts import parquet
from actdb.ingest.recorder import Recorder
from actdb.ingest.recording import Record, layer_table
from actdb.ingest.runner import Advance, Tables
from actdb.ingest.text.network import TextNetwork
from actdb.version import VERSION

CPU_TOKENS, GPU_TOKENS = 384, 8192  # In a batch.
# Of a layer's largest value: how far another processor may stray. bfloat16 has only 8 bits.
TOLERANCES = {"float32": 2e-4, "bfloat16": 0.1}


@dataclass(frozen=True)
class TextSettings:
    """`layers` are rows of the store's table of that name, and `prefix` is the start-of-text token, if there is one."""

    checkpoint: Checkpoint
    preprocessing: dict[str, Any]
    prefix: list[int]
    layers: Sequence[Mapping[str, Any]]
    bases: Sequence[Basis]
    response: Response
    device: str

    def tapped(self) -> list[str]:
        return sources_of((layer["name"] for layer in self.layers), self.bases)


def library_versions(bases: Sequence[Basis]) -> dict[str, str]:
    from_sae_lens = any(type(basis.coder).__module__.startswith("sae_lens") for basis in bases)
    names = ["torch", "transformers", "tokenizers", "onnxruntime", "duckdb", *["sae-lens"] * from_sae_lens]
    return {"actdb": VERSION} | {name: version(name) for name in names}


class TextScanner:
    def __init__(self, settings: TextSettings) -> None:
        self.settings, self.products = settings, Products()
        self.recorder = Recorder(settings.layers, settings.bases)
        self.checked = CheckedDevice(settings.device, self.prepare, self.agree)
        # CheckedDevice does one batch at a time, which on a CPU would leave all cores but one idle.
        self.tap = self.prepare(self.checked.device) if choose_device(settings.device).type == "cpu" else self.checked

    def prepare(self, device: torch.device) -> Callable[[Tensor], dict[str, Tensor]]:
        settings = self.settings
        network = TextNetwork(settings.checkpoint, settings.tapped(), settings.preprocessing["precision"])
        network.require_response(settings.response)
        network.model.to(device)
        return lambda ids: {name: values[:, len(settings.prefix) :] for name, values in network(ids.to(device)).items()}

    def agree(self, got: dict[str, Tensor], right: dict[str, Tensor]) -> bool:
        tolerance = TOLERANCES[self.settings.preprocessing["precision"]]
        return all(is_close(got[name].cpu().numpy(), right[name].numpy(), tolerance) for name in right)

    def __call__(self, passages: pa.Table, advance: Advance) -> Tables:
        """A batch holds passages of one length, so none is padded and none can affect another."""
        ids = [self.settings.prefix + row for row in passages["token_ids"].to_pylist()]
        on_cpu = self.checked.device.type == "cpu"
        by_length = groupby(sorted(range(len(ids)), key=lambda place: -len(ids[place])), lambda place: len(ids[place]))
        batches = [
            batch
            for length, places in by_length
            for batch in batched(places, max(1, (CPU_TOKENS if on_cpu else GPU_TOKENS) // length), strict=False)
        ]
        results: list[list[Record | None]] = [[None] * len(ids) for _ in self.settings.layers]

        def scan_batch(places: tuple[int, ...]) -> None:
            with torch.no_grad(), within_memory(), UsingProducts(self.products) if on_cpu else nullcontext():
                found = self.recorder(self.tap(torch.tensor([ids[place] for place in places])))
            for layer, kept, records in zip(self.settings.layers, results, found, strict=True):
                for place, record in zip(places, records, strict=True):
                    if not record.is_finite():
                        text = passages["text"][place].as_py()
                        raise UserError(
                            f"The model gives NaN or infinity in {layer['name']}, on the text {text!r:.80}."
                        )
                    kept[place] = record
            advance(len(places))

        with true_float32():
            shared_out(scan_batch, batches, on_cpu)
        tables = {INPUTS: parquet(passages.replace_schema_metadata({"about": json.dumps(self.about())}))}
        for layer, records in zip(self.settings.layers, results, strict=True):
            tables[layer_table_name(layer["name"])] = layer_table(dict(layer), records)
        return tables

    def about(self) -> dict[str, Any]:
        settings = self.settings
        return {
            "preprocessing": settings.preprocessing,
            "input_size": [settings.preprocessing["context"], 1],
            "layers": settings.layers,
            "response": settings.response,
            "runtime": f"torch on {self.checked.device.type}",
            "versions": library_versions(settings.bases),
        }
