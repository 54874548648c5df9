"""Learning about a model by running it on fixed pictures: its response, and where its cells really lie."""

import random
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from actdb.errors import UserError
from actdb.geometry import Axis
from actdb.ingest.devices import true_float32
from actdb.ingest.models.layers import Layer, failing_plainly, watching
from actdb.ingest.models.loading import Network
from actdb.ingest.models.response import TOLERANCE, Response, first_difference
from actdb.ingest.models.tap import Tap

RUNS_IF_DRAWING = 30  # A model that draws random numbers may use them only now and then.
# Where the patch goes, as shares of the height and the width. No flip or turn takes one of these to another.
SPOTS = ((0.2, 0.78), (0.8, 0.33), (0.42, 0.14), (0.67, 0.9), (0.11, 0.4), (0.62, 0.62))
# How much the patch's own cells must change: as a share of the change in as many cells that change most, and of
# that in the cells that they would be if the grid were mirrored. Sound layers of nine architectures give 0.69 or more.
LEAST_STIR, LEAST_OF_MIRRORED = 0.6, 0.9


@cache
def fixed_values(bits: int) -> Tensor:
    """Numbers from -1 to 1 that look random, by whole-number arithmetic, so that no library's release changes them."""
    state = np.arange(1, 2**bits + 1, dtype=np.uint32)
    for _ in range(3):
        state *= np.uint32(2654435761)
        state ^= state >> np.uint32(15)
    return torch.from_numpy((state >> np.uint32(8)).astype(np.float32) / 2**23 - 1)


def fixed(*shape: int) -> Tensor:
    count = int(np.prod(shape))
    return fixed_values(max(count.bit_length(), 16))[:count].view(shape)


def fixed_picture(width: int, height: int, grain: int = 1, contrast: float = 1) -> Tensor:
    """Squares of `grain` pixels in all colours, as a batch of one."""
    squares = fixed(height // grain + 1, width // grain + 1, 3)
    picture = squares[torch.arange(height) // grain][:, torch.arange(width) // grain]
    return (127.5 + 127.5 * contrast * picture).to(torch.uint8)[None]


@true_float32()
def respond(network: Network) -> Response:
    """The model's response. A model whose output is random is refused."""
    width, height = network.preprocessing.crop
    pictures = torch.cat([fixed_picture(width, height), fixed_picture(width, height, grain=max(height // 8, 2))])
    with failing_plainly(network):
        before = random_states()
        response = summarised(network, pictures)
        for _ in range(1 if random_states() == before else RUNS_IF_DRAWING):
            if module := first_difference(response, summarised(network, pictures)):
                raise UserError(
                    f"The model gives other values each time that it sees the same picture, first in {module}, so a "
                    "scan of it would be partly noise. Turn off what is random or keeps a state there: for example, "
                    "F.dropout(x) needs training=self.training."
                )
    # Silencing a channel changes nothing if these pictures leave it silent anyway, so every channel is stirred too.
    with suppress(Exception), stirring(network.module):  # Some models cannot take that.
        response |= {f"{name} stirred": values for name, values in summarised(network, pictures).items()}
    fixed_values.cache_clear()
    return response


def random_states() -> tuple[Any, ...]:
    _, keys, *rest = np.random.get_state()
    return torch.get_rng_state().numpy().tobytes(), random.getstate(), np.asarray(keys).tobytes(), rest


def summary(output: Tensor) -> list[float]:
    values = output.flatten().float().nan_to_num(0, 0, 0)
    sums = torch.stack([values.square().sum().sqrt(), (values * fixed(len(values))).sum()])
    return [float(f"{value:.7g}") for value in sums.nan_to_num().tolist()]


def summarised(network: Network, pictures: Tensor) -> Response:
    response: Response = {}

    def seen(module: str, call: int, output: Tensor | None) -> None:
        if output is not None and output.is_floating_point():
            response[f"{module}@{call}"] = summary(output)

    with watching(dict(network.module.named_modules()), seen):
        network(pictures)
    return response


@contextmanager
def stirring(model: nn.Module) -> Iterator[None]:
    """Mix a fixed pattern into each module's output, ahead of the user's hooks, keeping its size about the same."""

    def stir(module: nn.Module, given: Any, output: Any) -> Any:
        if not isinstance(output, Tensor) or not output.is_floating_point():
            return None
        size = float(output.square().mean().sqrt().nan_to_num(0, 0, 0)) or 1
        return 0.9 * output + 0.7 * size * fixed(*output.shape)

    with ExitStack() as hooks:
        for module in model.modules():
            hooks.enter_context(module.register_forward_hook(stir, prepend=True))
        yield


@true_float32()
def with_tested_places(network: Network, layers: Sequence[Layer]) -> list[Layer]:
    """Move a patch about the picture. A layer that then changes elsewhere than under the patch loses its places."""
    placed = [layer for layer in layers if layer.grid.centres != "none"]
    if not placed:
        return list(layers)
    width, height = network.preprocessing.crop
    side = max(min(width, height) // 8, 1)
    tap, plain = Tap(network, placed, "vectors"), fixed_picture(width, height, contrast=0.25)
    patch = 255 * (fixed_picture(side, side, grain=max(side // 4, 1)) > 127).to(torch.uint8)
    undisturbed = tap(plain)
    verdicts: dict[str, list[bool]] = {layer.name: [] for layer in placed}

    for down, across in SPOTS:
        top, left, picture = int(down * (height - side)), int(across * (width - side)), plain.clone()
        picture[:, top : top + side, left : left + side] = patch
        for layer, before, after in zip(placed, undisturbed, tap(picture), strict=True):
            # For each cell's own size, or a ViT's few huge tokens would hide the rest.
            change = ((after - before).norm(dim=2) / (after.norm(dim=2) + before.norm(dim=2))).nan_to_num(0, 0, 0)
            own = under(layer.grid.rows, top, side)[:, None] & under(layer.grid.cols, left, side)
            if own.any() and change.max() > 0:
                verdicts[layer.name].append(is_stirred(change.view(layer.grid.shape), own))
    misplaced = {name for name, hits in verdicts.items() if hits and 2 * sum(hits) <= len(hits)}
    return [replace(layer, is_misplaced=True) if layer.name in misplaced else layer for layer in layers]


def under(axis: Axis, start: int, length: int) -> Tensor:
    """Which cells overlap a stretch of pixels."""
    centres = axis.origin + axis.stride * torch.arange(axis.cells)
    return (centres - start - length / 2).abs() <= (length + axis.stride) / 2


def is_stirred(change: Tensor, own: Tensor) -> bool:
    mirrored = [own.flip(0), own.flip(1), *([own.T] if own.shape[0] == own.shape[1] else [])]
    most = change.flatten().topk(int(own.sum())).values.mean()
    needed = max(LEAST_STIR * most, *(LEAST_OF_MIRRORED * change[cells].mean() for cells in mirrored))
    return bool(change[own].mean() >= needed)


@true_float32()
def mixes_pictures(network: Network, layers: Sequence[Layer]) -> bool:
    """Whether a picture's values depend on the others in its batch, as with a norm that uses the batch's statistics."""
    pictures = torch.cat([fixed_picture(*network.preprocessing.crop, contrast=contrast) for contrast in (0.25, 1)])
    tap = Tap(network, layers, "vectors")
    return not all(
        torch.allclose(
            alone[0], beside[0], rtol=0, atol=TOLERANCE * float(alone.nan_to_num().abs().max()), equal_nan=True
        )
        for alone, beside in zip(tap(pictures[:1]), tap(pictures), strict=True)
    )
