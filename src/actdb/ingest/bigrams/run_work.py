"""The computing of a bigram run: from the model's weights to the tables of each part."""

from collections.abc import Callable
from functools import partial
from typing import Any

import pyarrow as pa
import torch

from actdb.errors import UserError
from actdb.ingest.bigrams.candidates import PairFilter
from actdb.ingest.bigrams.checkpoint import Checkpoint
from actdb.ingest.bigrams.confirmation import Confirmation
from actdb.ingest.bigrams.model import LanguageModel
from actdb.ingest.bigrams.settings import check_range
from actdb.ingest.bigrams.tables import model_tables, table, versions
from actdb.ingest.bigrams.transformer import Transformer
from actdb.ingest.devices import CheckedDevice, is_close, true_float32
from actdb.ingest.parts import parquet
from actdb.ingest.runner import Advance, Tables

ROW_LIMIT = 100_000_000
DEVICE_TOLERANCE = 1e-4


class RunWork:
    """Call it with a shard of the items that `runs.items_to_do` names."""

    @true_float32()
    def __init__(
        self, checkpoint: Checkpoint, settings: dict[str, Any], confirm: bool, device: str, block: int
    ) -> None:
        self.settings, self.block, self.confirm = settings, block, confirm
        self.examine = CheckedDevice(device, self.on_device, agree)
        self.model = LanguageModel(checkpoint)
        self.check_settings()
        layer, neurons = self.model.layer_zero, settings["neurons"]
        self.context = self.model.context_ids(settings["context"])
        self.vocab = min(settings["vocab"] or checkpoint.vocab_size, len(self.model.vocabulary))
        self.factors = layer.factors(settings["head"], settings["self_head"], settings["position"])
        self.head_terms, self.direct_terms = layer.terms(self.factors, neurons)
        self.filter = self.pair_filter(self.model.transformer.device)
        if (rows := self.filter.estimate() * len(neurons)) > ROW_LIMIT:
            raise UserError(
                f"A margin of {settings['margin']:g} would store about {float(f'{rows:.2g}'):,.0f} rows, and the limit "
                f"is {ROW_LIMIT:,}. Raise --margin or lower --vocab; explain_bigram answers for any pair left out."
            )

    def pair_filter(self, device: torch.device) -> PairFilter:
        query, key = self.factors.query[: self.vocab], self.factors.key[: self.vocab]
        return PairFilter(query, key, self.settings["margin"], device)

    def on_device(self, device: torch.device) -> Callable[[range], list[pa.Table]]:
        pair_filter, transformer = self.filter, self.model.transformer
        if device.type != "cpu":
            pair_filter, transformer = self.pair_filter(device), Transformer(self.model.bridge, device)
        neurons = self.settings["neurons"]
        confirmation = Confirmation(transformer, self.context, neurons, self.vocab) if self.confirm else None
        return partial(self.candidates, pair_filter, confirmation)

    def check_settings(self) -> None:
        layer, settings = self.model.layer_zero, self.settings
        for option, value, count in [
            ("--head", settings["head"], layer.heads),
            ("--self-head", settings["self_head"], layer.heads),
            ("--position", settings["position"], len(layer.positions)),
            *(("--neuron", neuron, len(layer.neuron_weights)) for neuron in settings["neurons"]),
        ]:
            check_range(option, value, 0, count - 1, self.model.name)

    @true_float32()
    def __call__(self, items: list[str], advance: Advance) -> Tables:
        tables: dict[str, bytes] = {}
        blocks = []
        for item in items:
            if item.isdigit():
                blocks.append(self.examine(range(int(item), min(int(item) + self.block, self.vocab))))
            else:
                tables |= self.described(item)
            advance(1)
        for neuron, rows in zip(self.settings["neurons"], zip(*blocks, strict=True), strict=bool(blocks)):
            tables[f"candidates {neuron}"] = parquet(pa.concat_tables(rows))
        return tables

    def candidates(
        self, pair_filter: PairFilter, confirmation: Confirmation | None, first_tokens: range
    ) -> list[pa.Table]:
        """A table for each neuron."""
        pairs = pair_filter.candidates(first_tokens)
        shared = {
            "first_id": pairs.first.int(),
            "second_id": pairs.second.int(),
            "margin": pairs.margin,
            "self_margin": pairs.self_margin,
        }
        by_neuron = {"head_term": self.head_terms[pairs.first], "direct_term": self.direct_terms[pairs.second]}
        if confirmation:
            by_neuron["activation"], shared["logprob"] = confirmation.confirm(pairs.first, pairs.second)
        each_neuron = (
            shared | {name: values[:, place] for name, values in by_neuron.items()}
            for place in range(len(self.settings["neurons"]))
        )
        return [pa.table({name: values.numpy() for name, values in columns.items()}) for columns in each_neuron]

    def described(self, item: str) -> dict[str, bytes]:
        layer, factors = self.model.layer_zero, self.factors
        tokens, neurons = torch.arange(len(layer.embeddings)), torch.arange(len(layer.neuron_weights))
        if item == "model":
            return model_tables(self.model)
        if item == "weights":
            return {
                "token_embeddings": table(token_id=tokens, embedding=layer.embeddings),
                "neuron_weights": table(neuron=neurons, weights=layer.neuron_weights),
            }
        if item == "circuit":
            by_token = {name: getattr(factors, name) for name in ("query", "key", "value", "self_value")}
            return {
                "token_factors": table(token_id=tokens, **by_token),
                "neuron_factors": table(
                    neuron=neurons, head_reader=factors.head_reader, self_reader=factors.self_reader
                ),
            }
        return {
            "runs": table(
                neurons=[self.settings["neurons"]],
                vocab=[self.vocab],
                margin=[self.settings["margin"]],
                context=[self.model.context_text(self.settings["context"])],
                is_confirmed=[self.confirm],
                mean_key=self.filter.mean_key[None],
                runtime=[f"torch on {self.examine.device}"],
                versions=[versions()],
            )
        }


def agree(tables: list[pa.Table], right: list[pa.Table]) -> bool:
    return all(
        is_close(table[name].to_numpy(), other[name].to_numpy(), DEVICE_TOLERANCE)
        for table, other in zip(tables, right, strict=True)
        for name in other.column_names
    )
