"""The computing of a bigram run: from the model's weights to the tables of each part."""

from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
import torch

from actdb.errors import UserError
from actdb.ingest.bigrams.candidates import PairFilter
from actdb.ingest.bigrams.model import LanguageModel
from actdb.ingest.bigrams.names import SECOND_CONTEXT, Pairs, first_token_kinds, name_tables
from actdb.ingest.bigrams.passes import Passes, agree
from actdb.ingest.bigrams.settings import check_range
from actdb.ingest.bigrams.tables import column, model_tables, table, versions
from actdb.ingest.devices import CheckedDevice, true_float32
from actdb.ingest.models.language import Checkpoint
from actdb.ingest.parts import parquet
from actdb.ingest.runner import Advance, Tables

ROW_LIMIT = 100_000_000


class RunWork:
    """Call it with a shard of the items that `runs.items_to_do` names."""

    @true_float32()
    def __init__(
        self, checkpoint: Checkpoint, settings: dict[str, Any], confirm: bool, device: str, block: int
    ) -> None:
        self.settings, self.block, self.confirm = settings, block, confirm
        self.ask = CheckedDevice(device, self.on_device, agree)
        self.model = LanguageModel(checkpoint)
        self.check_settings()
        layer, neurons = self.model.layer_zero, settings["neurons"]
        self.context = self.model.context_ids(settings["context"])
        self.vocab = min(settings["vocab"] or checkpoint.vocab_size, len(self.model.vocabulary))
        self.kinds = first_token_kinds(self.model.vocabulary)[:, : self.vocab].float()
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

    def on_device(self, device: torch.device) -> Passes:
        pair_filter = self.filter if device.type == "cpu" else self.pair_filter(device)
        return Passes(self.model, self.context, pair_filter, device)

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
            if not item.isdigit():
                tables |= self.described(item)
            elif firsts := range(int(item), min(int(item) + self.block, self.vocab)):  # The rest may be spare.
                blocks.append(self.examined(firsts))
            advance(1)
        for name in blocks[0] if blocks else ():
            tables[name] = parquet(pa.concat_tables(block[name] for block in blocks))
        return tables

    def examined(self, firsts: range) -> dict[str, pa.Table]:
        neurons, kinds = self.settings["neurons"], self.kinds[:, firsts.start : firsts.stop]
        found = self.ask("confirmed", firsts, kinds, neurons) if self.confirm else self.ask("filtered", firsts)
        shared = {"first_id": found["first"].int(), "second_id": found["second"].int()}
        shared |= {name: found[name] for name in ("margin", "self_margin")}
        by_neuron = {"head_term": self.head_terms[found["first"]], "direct_term": self.direct_terms[found["second"]]}
        tables = {}
        if self.confirm:
            by_neuron["activation"], shared["logprob"] = found["activation"], found["logprob"]
            pairs = {"first_id": found["expected_first"].int(), "second_id": found["expected_second"].int()}
            tables = {"expected_pairs": pairs | {"logprob": found["expected_logprob"]}}
            tables["sums"] = {"sum": found["sums"].flatten()}
        for place, neuron in enumerate(neurons):
            tables[f"candidates {neuron}"] = shared | {name: values[:, place] for name, values in by_neuron.items()}
        return {name: pa.table({key: column(each) for key, each in rows.items()}) for name, rows in tables.items()}

    @true_float32()
    def names(self, files: dict[str, list[Path]]) -> Tables:
        """`files` are the parts of all the blocks, since a pair's lift rests on every first token."""

        def read(name: str) -> list[torch.Tensor]:
            whole = pa.concat_tables(pq.ParquetFile(path).read() for path in files[name])
            return [torch.tensor(values.to_numpy()) for values in whole.columns]

        tokens, (first, second, logprob) = len(self.model.vocabulary), read("expected_pairs")
        sums = read("sums")[0].view(-1, len(self.kinds), tokens).sum(0, dtype=torch.float64)
        usual = (sums / self.kinds.sum(1, keepdim=True)).log().float()
        contexts = self.context, self.model.context_ids(SECOND_CONTEXT)
        starts = torch.stack([self.model.transformer.after(context)[:tokens] for context in contexts])
        terms = {"head_term": self.head_terms[:, 0], "direct_term": self.direct_terms[:, 0]}
        expected = Pairs(first.long(), second.long(), logprob)
        return name_tables(self.model.vocabulary, expected, usual, starts, terms, self.ask)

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
                runtime=[f"torch on {self.ask.device}"],
                versions=[versions()],
            )
        }
