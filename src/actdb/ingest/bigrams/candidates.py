"""The filter: the pairs whose attention score stands out, among all pairs of a vocabulary."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import torch
from threadpoolctl import ThreadpoolController
from torch import Tensor

from actdb.ingest.devices import cores

TILE = 512  # 512 x 512 scores stay in a core's own cache until they have been compared.
SAMPLED_FIRST_TOKENS = 512


@dataclass(frozen=True)
class Candidates:
    """In order of first token, then second."""

    first: Tensor
    second: Tensor
    margin: Tensor
    self_margin: Tensor


class PairFilter:
    """Both tests as the sign of one product.

    With the mean key taken from every key, query . key is the margin itself. A pair passes when that is above its
    second token's threshold, the greater of `margin` and the token's margin with itself; the threshold rides along as
    one more dimension.
    """

    def __init__(self, query: Tensor, key: Tensor, margin: float, device: torch.device) -> None:
        self.device = device
        self.mean_key = key.double().mean(0).float()
        key = key - self.mean_key
        self.own_margin = (query * key).sum(1)
        self.threshold = self.own_margin.clamp(min=margin)
        self.keys = torch.cat([key, torch.ones(len(key), 1)], 1).to(device)
        self.queries = torch.cat([query, -self.threshold[:, None]], 1).T.to(device)
        self.tiles = [tile.contiguous().cpu().numpy() for tile in self.queries.split(TILE, 1)]
        self.libraries = ThreadpoolController()

    def estimate(self) -> int:
        """About how many pairs pass, from evenly spaced first tokens."""
        sample = self.keys[:: max(1, len(self.keys) // SAMPLED_FIRST_TOKENS)]
        passed = sum(int(torch.count_nonzero(keys @ self.queries > 0)) for keys in sample.split(32))
        return passed * len(self.keys) // len(sample)

    def candidates(self, first_tokens: range) -> Candidates:
        keys = self.keys[first_tokens.start : first_tokens.stop]
        rows, second, excess = self.tile_by_tile(keys) if self.device.type == "cpu" else self.at_once(keys)
        first = rows + first_tokens.start
        distinct = first != second  # A token never outscores itself, whatever the rounding says.
        first, second, excess = first[distinct], second[distinct], excess[distinct]
        threshold = self.threshold[second]
        return Candidates(first, second, threshold + excess, threshold - self.own_margin[second] + excess)

    def at_once(self, keys: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        excess = keys @ self.queries
        rows, columns = torch.nonzero(excess > 0, as_tuple=True)
        return rows.cpu(), columns.cpu(), excess[rows, columns].cpu()

    def tile_by_tile(self, keys: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The same as `at_once`, with one thread a core, each on tiles of its own."""
        bands = [band.numpy() for band in keys.split(TILE)]
        width = self.queries.shape[1]

        def search(start: int) -> list[tuple[np.ndarray, np.ndarray]]:
            tile, found = self.tiles[start // TILE], []
            for number, band in enumerate(bands):
                excess = (band @ tile).ravel()
                hits = np.flatnonzero(excess > 0)
                rows, columns = np.divmod(hits, tile.shape[1])
                found.append(((rows + number * TILE) * width + columns + start, excess[hits]))
            return found

        with self.libraries.limit(limits=1, user_api="blas"), ThreadPoolExecutor(cores()) as pool:
            found = [hits for column in pool.map(search, range(0, width, TILE)) for hits in column]
        places, excess = (np.concatenate(part) for part in zip(*found, strict=True))
        order = np.argsort(places)
        rows, columns = np.divmod(places[order], width)
        return torch.from_numpy(rows), torch.from_numpy(columns), torch.from_numpy(excess[order])
