"""The filter: the pairs whose attention score stands out, among all pairs of a vocabulary."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from actdb.ingest.devices import cores
from actdb.ingest.models.onnx_runtime import Node, compiled

SCREENED_AT_ONCE = 32  # With more, the allocator gives each result back to the system.
RESCORED_AT_ONCE = 4096
SAMPLED_FIRST_TOKENS = 1024
LARGEST_KEY = 127
LARGEST_QUERY = 63  # Processors without VNNI add two products in 16 bits, which larger ones would overflow.
LARGEST_LIMIT = 2**30  # Beyond any score, and within 32 bits.

# From some keys, the places in keys by queries, row after row, where a score is over its limit.
Passing = Callable[[Tensor], np.ndarray]


@dataclass(frozen=True)
class Candidates:
    """In order of first token, then second."""

    first: Tensor
    second: Tensor
    margin: Tensor
    self_margin: Tensor


class PairFilter:
    """With the mean key taken from every key, query . key is the margin itself.

    A pair passes both tests when that is above its second token's threshold: the greater of `margin` and that token's
    margin with itself. A screen discards nearly all pairs, and the rest are scored in float32.
    """

    def __init__(self, query: Tensor, key: Tensor, margin: float, device: torch.device) -> None:
        self.mean_key = key.double().mean(0).float()
        self.query, self.key = query, key - self.mean_key
        self.own_margin = (self.query * self.key).sum(1)
        self.threshold = self.own_margin.clamp(min=margin)
        self.screen = Screen(self.query, self.key, self.threshold, device)

    def estimate(self) -> int:
        """About how many pairs pass, from evenly spaced first tokens."""
        sample = self.key[:: max(1, len(self.key) // SAMPLED_FIRST_TOKENS)]
        passed = sum(
            np.count_nonzero((keys @ self.query.T).numpy() > self.threshold.numpy()) for keys in sample.split(64)
        )
        return int(passed) * len(self.key) // len(sample)

    def candidates(self, first_tokens: range) -> Candidates:
        first, second = self.screen.possible_pairs(first_tokens)
        margin = torch.cat(
            [
                self.key.index_select(0, a).mul_(self.query.index_select(0, b)).sum(1)
                for a, b in zip(first.split(RESCORED_AT_ONCE), second.split(RESCORED_AT_ONCE), strict=True)
            ]
        )
        passed = (margin > self.threshold[second]) & (first != second)
        first, second, margin = first[passed], second[passed], margin[passed]
        return Candidates(first, second, margin, margin - self.own_margin[second])


class Screen:
    """Scores from queries and keys rounded to a byte, against thresholds lowered so that no passing pair is lost.

    With q and k rounded to q' and k', q.k - q'.k' = (q - q').k' + q.(k - k'), and the norms bound each product.
    """

    def __init__(self, query: Tensor, key: Tensor, threshold: Tensor, device: torch.device) -> None:
        key_steps = step_size(key, 0, LARGEST_KEY)
        query, key = query * key_steps, key / key_steps
        query_steps = step_size(query, 1, LARGEST_QUERY)
        query, threshold = query / query_steps, threshold / query_steps[:, 0]
        rounded_query, rounded_key = query.round(), key.round()
        worst_error = (query - rounded_query).norm(dim=1) * rounded_key.norm(dim=1).max()
        worst_error += query.norm(dim=1) * (key - rounded_key).norm(dim=1).max()
        limits = (threshold - 1.01 * worst_error - 1).floor()  # With room for float32's own error.
        self.keys = rounded_key.to(device)
        way = in_bytes if device.type == "cpu" else in_float32
        self.passing = way(rounded_query.to(device), limits.to(device))

    def possible_pairs(self, first_tokens: range) -> tuple[Tensor, Tensor]:
        """First and second tokens, in that order."""
        tokens, keys = len(self.keys), self.keys[: first_tokens.stop]
        starts = range(first_tokens.start, len(keys), SCREENED_AT_ONCE)
        with ThreadPoolExecutor(cores()) as pool:
            places = pool.map(
                lambda start: self.passing(keys[start : start + SCREENED_AT_ONCE]) + start * tokens, starts
            )
        nothing = np.empty(0, np.int64)  # A model's last block may hold only spare embeddings.
        first, second = np.divmod(np.concatenate([nothing, *places]), tokens)
        return torch.from_numpy(first), torch.from_numpy(second)


def in_float32(queries: Tensor, limits: Tensor) -> Passing:
    """Float32 holds these whole numbers exactly."""
    return lambda keys: (keys @ queries.T > limits).flatten().nonzero()[:, 0].cpu().numpy()


def in_bytes(queries: Tensor, limits: Tensor) -> Passing:
    """A quantised 1x1 convolution with the limits as its bias. Its result is unsigned, and so 0 if a pair fails."""
    constants = {
        "one": np.float32(1),
        "shift": np.uint8(LARGEST_KEY),
        "queries": queries.to(torch.int8).numpy()[..., None, None],
        "signed_zero": np.int8(0),
        "zero": np.uint8(0),
        "bias": -limits.clamp(-LARGEST_LIMIT, LARGEST_LIMIT).int().numpy(),
    }
    operands = ["columns", "one", "shift", "queries", "one", "signed_zero", "one", "zero", "bias"]
    nodes: list[Node] = [
        # ONNX Runtime works with channels last, and so cancels these two transposes against its own.
        ("Transpose", ["x"], "columns", {"perm": [0, 3, 1, 2]}),
        ("QLinearConv", operands, "scores", {}),
        ("Transpose", ["scores"], "y", {"perm": [0, 2, 3, 1]}),
    ]
    excess = compiled(nodes, constants, np.empty((1, 1, 0, 0), np.uint8))
    return lambda keys: few_nonzero(excess((keys.numpy() + LARGEST_KEY).astype(np.uint8)[None, None]))


def few_nonzero(values: np.ndarray) -> np.ndarray:
    """As `np.flatnonzero`, but quicker where nearly all are zero."""
    eights = np.packbits(values)
    marked = np.flatnonzero(eights != 0)
    bits = np.flatnonzero(np.unpackbits(eights[marked]).view(bool))
    return marked[bits >> 3] * 8 + (bits & 7)


def step_size(values: Tensor, dim: int, largest: int) -> Tensor:
    return (values.abs().amax(dim, keepdim=True) / largest).clamp(min=1e-12)
