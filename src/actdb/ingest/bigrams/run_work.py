"""The computing of a bigram run: from the model's weights to the tables of each part."""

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
from actdb.ingest.devices import choose_device, true_float32, within_memory
from actdb.ingest.parts import parquet
from actdb.ingest.runner import Advance, Tables

ROW_LIMIT = 100_000_000


class RunWork:
    """Call it with a shard of the items that `runs.items_to_do` names."""

    @true_float32()
    @within_memory()
    def __init__(
        self, checkpoint: Checkpoint, settings: dict[str, Any], confirm: bool, device: str, block: int
    ) -> None:
        self.settings, self.block, self.device = settings, block, choose_device(device)
        self.model = LanguageModel(checkpoint, self.device)
        self.check_settings()
        layer, neurons = self.model.layer_zero, settings["neurons"]
        context = self.model.context_ids(settings["context"])
        self.vocab = min(settings["vocab"] or checkpoint.vocab_size, len(self.model.vocabulary))
        self.factors = layer.factors(settings["head"], settings["self_head"], settings["position"])
        self.head_terms, self.direct_terms = layer.terms(self.factors, neurons)
        query, key = self.factors.query[: self.vocab], self.factors.key[: self.vocab]
        self.filter = PairFilter(query, key, settings["margin"], self.device)
        if (rows := self.filter.estimate() * len(neurons)) > ROW_LIMIT:
            raise UserError(
                f"A margin of {settings['margin']:g} would store about {float(f'{rows:.2g}'):,.0f} rows, and the limit "
                f"is {ROW_LIMIT:,}. Raise --margin or lower --vocab; explain_bigram answers for any pair left out."
            )
        self.confirmation = Confirmation(self.model.transformer, context, neurons, self.vocab) if confirm else None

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
    @within_memory()
    def __call__(self, items: list[str], advance: Advance) -> Tables:
        tables: dict[str, bytes] = {}
        blocks = []
        for item in items:
            if item.isdigit():
                blocks.append(self.candidates(range(int(item), min(int(item) + self.block, self.vocab))))
            else:
                tables |= self.described(item)
            advance(1)
        for neuron, rows in zip(self.settings["neurons"], zip(*blocks, strict=True), strict=bool(blocks)):
            tables[f"candidates {neuron}"] = parquet(pa.concat_tables(rows))
        return tables

    def candidates(self, first_tokens: range) -> list[pa.Table]:
        """A table for each neuron."""
        pairs = self.filter.candidates(first_tokens)
        shared = {
            "first_id": pairs.first.int(),
            "second_id": pairs.second.int(),
            "margin": pairs.margin,
            "self_margin": pairs.self_margin,
        }
        by_neuron = {"head_term": self.head_terms[pairs.first], "direct_term": self.direct_terms[pairs.second]}
        if self.confirmation:
            by_neuron["activation"], shared["logprob"] = self.confirmation.confirm(pairs.first, pairs.second)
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
                is_confirmed=[self.confirmation is not None],
                mean_key=self.filter.mean_key[None],
                runtime=[f"torch on {self.device}"],
                versions=[versions()],
            )
        }
