"""Sharing the rows of a batch out among the cores."""

from collections.abc import Callable

import torch
from torch import Tensor

from actdb.ingest.devices import cores
from actdb.ingest.models.products import shared_out

FEWEST_ROWS, MOST_ROWS = 32, 256  # Fewer wait on memory for the weights, and more do not stay in the cache.

Columns = dict[str, Tensor]


def in_pieces(work: Callable[[slice], Columns], rows: int, device: torch.device) -> Columns:
    """What `work` gives for each stretch of the rows, joined. On a CPU, each core has stretches of its own."""
    size = max(FEWEST_ROWS, min(MOST_ROWS, -(-rows // cores()))) if device.type == "cpu" else 4 * MOST_ROWS
    stretches = [slice(start, start + size) for start in range(0, max(rows, 1), size)]
    pieces = shared_out(work, stretches, device.type == "cpu")
    return {name: torch.cat([piece[name] for piece in pieces]) for name in pieces[0]}
