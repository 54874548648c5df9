"""Masks as the sorted places where they start and stop, counting down each column in turn."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from pycocotools import mask as coco_mask

from actdb.ingest.labels.records import Box, Runs

Edges = NDArray[np.int32]
MOST_PIXELS = 1_000_000_000


def read_runs(segmentation: dict[str, Any]) -> Runs:
    """Either kind of COCO run-length encoding. Checked here, as pycocotools trusts its input with its memory."""
    height, width = map(int, segmentation["size"])
    if min(width, height) < 1 or width * height > MOST_PIXELS:
        raise ValueError(f"its mask is {width} by {height} pixels, and the limit is {MOST_PIXELS:,} in all")
    given = segmentation["counts"]
    counts = unpack_counts(given.encode("ascii")) if isinstance(given, str) else np.array(given, np.int64)
    if counts.ndim != 1 or np.any((counts < 0) | (counts > MOST_PIXELS)) or counts.sum() != width * height:
        raise ValueError(f"its mask's runs do not add up to {width} by {height} pixels")
    return Runs(width, height, edges_of(counts).tobytes())


def unpack_counts(text: bytes) -> NDArray[np.int64]:
    """COCO's packed run lengths, which pycocotools only unpacks to a whole picture.

    A number takes five bits from each character, low bits first; bit 32 means more follow, and the last one's bit 16
    is the sign. From the fourth on, a number is the difference from the run two before.
    """
    codes = np.frombuffer(text, np.uint8).astype(np.int64) - 48
    if not len(codes) or codes[-1] & 32:
        raise ValueError("its mask's runs are cut short")
    is_last = codes < 32
    firsts = np.concatenate(([0], is_last.nonzero()[0][:-1] + 1))
    places = np.arange(len(codes)) - firsts[is_last.cumsum() - is_last]
    digits = np.where(is_last, (codes ^ 16) - 16, codes & 31)
    counts: NDArray[np.int64] = np.add.reduceat(digits << (5 * places), firsts)
    counts[1::2] = counts[1::2].cumsum()
    counts[2::2] = counts[2::2].cumsum()
    return counts


def edges_of(counts: NDArray[np.int64]) -> Edges:
    edges = counts[: len(counts) // 2 * 2].cumsum(dtype=np.int32)
    if counts[1:].all():
        return edges
    places, times = np.unique(edges, return_counts=True)  # An empty run starts and stops at once.
    return places[times % 2 == 1]


def fill_polygons(polygons: list[list[float]], width: int, height: int) -> Edges:
    merged = coco_mask.merge(coco_mask.frPyObjects(polygons, height, width))
    return edges_of(unpack_counts(merged["counts"]))


def redraw(runs: Runs, turn: Image.Transpose | None, width: int, height: int) -> Edges:
    """A mask that was made for another size or orientation, turned and scaled to fit."""
    edges = np.frombuffer(runs.edges, np.int32)
    if turn is None and (runs.width, runs.height) == (width, height):
        return edges
    counts = np.diff(edges, prepend=0, append=runs.width * runs.height)
    pixels = np.repeat((np.arange(len(counts)) % 2).astype(np.uint8), counts).reshape(runs.width, runs.height)
    picture = Image.fromarray(pixels.T)
    if turn is not None:
        picture = picture.transpose(turn)
    fitted = np.asarray(picture.resize((width, height), Image.Resampling.NEAREST), bool)
    return np.flatnonzero(np.diff(fitted.T.ravel(), prepend=False, append=False)).astype(np.int32)


def within_columns(edges: Edges, height: int) -> Edges:
    """The same mask, with every run that wraps into the next column cut in two."""
    first, last = edges[::2] // height, (edges[1::2] - 1) // height
    wrapping = (first != last).nonzero()[0]
    if not len(wrapping):
        return edges
    cuts = np.concatenate([np.arange(first[run] + 1, last[run] + 1, dtype=np.int32) for run in wrapping]) * height
    return np.sort(np.concatenate((edges, cuts, cuts)))


def bounding_box(edges: Edges, height: int) -> Box:
    columns, tops = np.divmod(edges[::2], height)
    left, top, bottom = columns[0], tops.min(), (edges[1::2] - columns * height).max()
    return float(left), float(top), float(columns[-1] + 1 - left), float(bottom - top)


def pixel_count(edges: Edges) -> int:
    return int((edges[1::2] - edges[::2]).sum())
