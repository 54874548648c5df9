"""Recomputing some of a run plainly: TransformerLens's own folded weights, literal formulas, whole forward passes."""

import json
import math
import random
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from actdb.index.bigrams import candidate_pairs, expected_after, named, sample_candidates
from actdb.index.reading import reading
from actdb.ingest.bigrams.checkpoint import find_checkpoint
from actdb.ingest.bigrams.confirmation import EXPECTED_LOGPROB
from actdb.ingest.bigrams.model import boot
from actdb.ingest.devices import true_float32

TOLERANCE = 2e-3
TERMS = ["margin", "self_margin", "head_term", "direct_term"]


class PlainPath:
    """Slow, and shares no arithmetic with the ingest."""

    def __init__(self, bridge: Any, head: int, self_head: int, position: int, vocab: int) -> None:
        bridge.enable_compatibility_mode(disable_warnings=True)
        self.bridge, self.head, self.self_head = bridge, head, self_head
        self.attention, self.embeddings = bridge.blocks[0].attn, bridge.W_E[:vocab]
        at_position = self.embeddings + bridge.W_pos[position - bridge.cfg.n_ctx]
        self.x = self.embeddings / (at_position.square().mean(1, keepdim=True) + bridge.cfg.eps).sqrt()
        self.keys = self.x @ of_head(self.attention.W_K, head)

    def margins(self, second: int) -> tuple[Tensor, Tensor]:
        """The margin and the self margin of every first token."""
        bias = self.attention.b_Q
        query = self.x[second] @ self.attention.W_Q[self.head] + (0 if bias is None else bias[self.head])
        scores = self.keys @ query / (len(query) ** 0.5 if self.bridge.cfg.use_attn_scale else 1)
        return scores - scores.mean(), scores - scores[second]

    def terms(self, first: int, second: int, neuron: int) -> dict[str, float]:
        w = self.bridge.blocks[0].mlp.W_in[:, neuron]

        def through(head: int, token: int) -> Tensor:
            return self.x[token] @ of_head(self.attention.W_V, head) @ self.attention.W_O[head] @ w

        margin, self_margin = self.margins(second)
        direct = self.embeddings[second] @ w + through(self.self_head, second)
        return dict(
            zip(TERMS, map(float, (margin[first], self_margin[first], through(self.head, first), direct)), strict=True)
        )

    def forward(self, context: str, first: int, second: int, neuron: int) -> dict[str, float]:
        tokens = torch.tensor([[*self.bridge.tokenizer.encode(context, add_special_tokens=False), first, second]])
        hook = "blocks.0.mlp.in.hook_out"
        logits, cache = self.bridge.run_with_cache(tokens, names_filter=[hook])
        return {
            "activation": float(cache[hook].flatten(0, -2)[-1, neuron]),
            "logprob": float(logits[0, -2].log_softmax(0)[second]),
        }

    def logprobs(self, context: str, first: int) -> Tensor:
        tokens = torch.tensor([[*self.bridge.tokenizer.encode(context, add_special_tokens=False), first]])
        return self.bridge(tokens)[0, -1].log_softmax(0)[: len(self.bridge.tokenizer)]


def of_head(weights: Tensor, head: int) -> Tensor:
    """A model may have one key or value matrix for all its heads."""
    return weights[head if len(weights) > 1 else 0]


@true_float32()
def recheck_run(path: Path, name: str, sample: int, download: bool = False) -> list[str]:
    """What differs in `sample` random rows, and in the candidates and expected pairs of as many random tokens."""
    with reading(path) as connection:
        run = named(connection, "runs", "run", name)
        rows = sample_candidates(connection, name, sample)
        seconds = random.sample(range(run["vocab"]), min(sample, run["vocab"]))
        stored = candidate_pairs(connection, run["run_id"], seconds)
        firsts = [] if run["expected_pairs"] is None else seconds
        expected = {first: expected_after(connection, run["run_id"], first) for first in firsts}
    checkpoint = find_checkpoint(run["model"], download)
    if checkpoint.weights_sha256 != run["weights_sha256"]:
        return [f"Run {name} cannot be recomputed, because the weights of {run['model']} have changed since."]
    settings = json.loads(run["settings"])
    plain = PlainPath(boot(checkpoint), settings["head"], settings["self_head"], settings["position"], run["vocab"])

    problems = []
    for row in rows:
        pair = row["first_id"], row["second_id"], row["neuron"]
        right = plain.terms(*pair) | (plain.forward(run["context"], *pair) if run["is_confirmed"] else {})
        found = [(column, "is stored as", row[column]) for column in right]
        found += [
            (term, "comes from the factors as", value) for term, value in zip(TERMS, row["from_factors"], strict=True)
        ]
        problems += [
            f"Run {name}: the {column} of {row['text']!r} {how} {value}, and recomputed as {right[column]:.4f}."
            for column, how, value in found
            if value is None or not math.isclose(value, right[column], rel_tol=1e-4, abs_tol=TOLERANCE)
        ]
    for second in seconds:
        margin, self_margin = plain.margins(second)
        excess = torch.minimum(margin - run["margin"], self_margin)
        is_stored = torch.zeros(len(excess), dtype=torch.bool)
        is_stored[[first for first, other in stored if other == second and first < len(excess)]] = True
        if wrong := int((((excess > 0) != is_stored) & (excess.abs() > TOLERANCE)).sum()):
            problems.append(
                f"Run {name}: the candidates that end in token {second} differ from the filter's in {wrong}."
            )
    for first, held in expected.items():
        # What is at or below the cut counts as at it, so that rounding across it is no difference.
        stored_logprobs = torch.full_like(logprobs := plain.logprobs(run["context"], first), EXPECTED_LOGPROB)
        stored_logprobs[list(held)] = torch.tensor(list(held.values()))
        if wrong := int(((stored_logprobs - logprobs.clamp(min=EXPECTED_LOGPROB)).abs() > TOLERANCE).sum()):
            problems.append(f"Run {name}: the pairs expected after token {first} differ from the model's in {wrong}.")
    return problems
