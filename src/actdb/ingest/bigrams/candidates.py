"""The filter: the pairs whose attention score stands out, among all pairs of a vocabulary."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

TILE = 512  # A block of first tokens by this many second tokens stays in cache until it has been compared.
RESCORED_AT_ONCE = 4096
SAMPLED_FIRST_TOKENS = 1024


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
    """Scores from queries and keys rounded to eight bits, against thresholds lowered so that no passing pair is lost.

    With q and k rounded to q' and k', q.k - q'.k' = (q - q').k' + q.(k - k'), and the norms bound each product.
    """

    def __init__(self, query: Tensor, key: Tensor, threshold: Tensor, device: torch.device) -> None:
        key_steps = step_size(key, 0)
        query, key = query * key_steps, key / key_steps
        query_steps = step_size(query, 1)
        query, threshold = query / query_steps, threshold / query_steps[:, 0]
        rounded_query, rounded_key = query.round(), key.round()
        worst_error = (query - rounded_query).norm(dim=1) * rounded_key.norm(dim=1).max()
        worst_error += query.norm(dim=1) * (key - rounded_key).norm(dim=1).max()
        limits = (
            (threshold - 1.01 * worst_error - 1).floor().clamp(-(2**30), 2**30)
        )  # With room for float32's own error.

        # Where the processor has no instructions for eight-bit products, float32 holds the same integers exactly.
        self.in_int8 = device.type == "cpu" and multiplies_int8()
        dtype = torch.int8 if self.in_int8 else torch.float32
        padding = -len(query) % TILE  # Queries that nothing passes fill the last tile.
        self.keys = rounded_key.to(device, dtype)
        self.queries = pad(rounded_query, (0, 0, 0, padding)).to(device, dtype)
        self.limits = pad(limits, (0, padding), value=1).to(device, torch.int32 if self.in_int8 else dtype)
        self.tiles = [tile.T.contiguous() for tile in self.queries.split(TILE)]

    def possible_pairs(self, first_tokens: range) -> tuple[Tensor, Tensor]:
        """First and second tokens, in that order."""
        keys = self.keys[first_tokens.start : first_tokens.stop]
        rows, second = self.tile_by_tile(keys) if keys.is_cpu else self.at_once(keys)
        return rows + first_tokens.start, second

    def at_once(self, keys: Tensor) -> tuple[Tensor, Tensor]:
        rows, columns = torch.nonzero(keys @ self.queries.T > self.limits).cpu().T
        return rows, columns

    def tile_by_tile(self, keys: Tensor) -> tuple[Tensor, Tensor]:
        """The same as `at_once`, with one thread a core, each on tiles of its own."""
        multiply = torch._int_mm if self.in_int8 else torch.mm
        limits, width, threads = self.limits.numpy(), len(self.queries), torch.get_num_threads()

        def search(thread: int) -> np.ndarray:
            scores = torch.empty(len(keys), TILE, dtype=self.limits.dtype)
            passed, found = np.empty(scores.shape, bool), []
            for start in range(thread * TILE, width, threads * TILE):
                multiply(keys, self.tiles[start // TILE], out=scores)
                np.greater(scores.numpy(), limits[start : start + TILE], out=passed)
                rows, columns = np.divmod(np.flatnonzero(passed), TILE)
                found.append(rows * width + columns + start)
            return np.concatenate(found)

        try:
            with ThreadPoolExecutor(threads, initializer=torch.set_num_threads, initargs=(1,)) as pool:
                places = np.sort(np.concatenate(list(pool.map(search, range(min(threads, len(self.tiles)))))))
        finally:
            torch.set_num_threads(threads)
        rows, columns = np.divmod(places, width)
        return torch.from_numpy(rows), torch.from_numpy(columns)


def step_size(values: Tensor, dim: int) -> Tensor:
    return (values.abs().amax(dim, keepdim=True) / 127).clamp(min=1e-12)


def multiplies_int8() -> bool:
    """Without these, torch's eight-bit product is a slow loop."""
    return torch.backends.mkldnn.is_available() and bool(torch.cpu.get_capabilities().get("avx512_vnni"))
