"""A model's layers: which there are, and how each one's output is read as channels on a grid."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from math import isqrt
from typing import Any, Literal

import torch
from torch import Tensor, nn

from actdb.errors import UserError, nearest
from actdb.geometry import Axis, Grid, Size
from actdb.ingest.models.loading import Network
from actdb.ingest.models.places import Place, PlaceTracker, tensors_in
from actdb.ingest.models.relus import ReluTracker

SURVEY_BATCH = 2  # More than one, to tell the batch from a dimension that is always 1.
WHOLE_MODEL = "output"

Layout = Literal["channels first", "channels last", "tokens", "tokens before batch"]


@dataclass(frozen=True)
class Layer:
    """One call of one module. A module that is called more than once gives NAME@1, NAME@2 and so on."""

    name: str
    module: str
    call: int
    channels: int
    grid: Grid
    layout: Layout
    first_patch: int = 0
    feeds_relu: bool = False
    is_misplaced: bool = False  # Its cells are not in the order of the grid, so only their values can be kept.

    @property
    def stored_grid(self) -> Grid:
        return Grid(Axis(1), Axis(1), "none") if self.is_misplaced else self.grid

    def cells(self, output: Tensor) -> Tensor:
        """The output as (batch, channels, cells), without class or register tokens."""
        rows, cols = self.grid.shape
        if self.layout == "channels first":
            return output.reshape(-1, self.channels, rows * cols)
        if self.layout == "channels last":
            return output.reshape(-1, rows * cols, self.channels).transpose(1, 2)
        tokens = output.transpose(0, 1) if self.layout == "tokens before batch" else output
        return tokens[:, self.first_patch : self.first_patch + rows * cols].transpose(1, 2)


@dataclass(frozen=True)
class Survey:
    layers: dict[str, Layer]
    unusable: dict[str, str]  # Why each other module cannot be scanned.
    branches_on_values: bool

    def choose(self, names: Sequence[str]) -> list[Layer]:
        for name in names:
            if name in self.unusable:
                raise UserError(f"Layer {name} cannot be scanned: {self.unusable[name]}.")
            if name not in self.layers:
                raise UserError(
                    f"The model has no layer {name!r}. Nearest: {nearest(name, self.layers)}. "
                    "`actdb layers MODEL` lists them."
                )
        return [self.layers[name] for name in names]


@contextmanager
def watching(
    modules: Mapping[str, nn.Module], seen: Callable[[str, int, Tensor | None], None], inputs: bool = False
) -> Iterator[None]:
    """Call `seen` with each module's name, call number and first output (or input), before anything overwrites it."""
    calls: Counter[str] = Counter()

    def hook_for(name: str) -> Callable[..., None]:
        def hook(module: nn.Module, given: Any, output: Any) -> None:
            calls[name] += 1
            seen(name, calls[name], next(tensors_in(given if inputs else output), None))

        return hook

    with ExitStack() as hooks:
        for name, module in modules.items():
            hooks.enter_context(module.register_forward_hook(hook_for(name)))
        yield


@contextmanager
def failing_plainly(network: Network) -> Iterator[None]:
    try:
        yield
    except UserError:
        raise
    except Exception as error:
        width, height = network.preprocessing.crop
        raise UserError(
            f"The model fails on a batch of RGB pictures of {width} x {height}: "
            f"{type(error).__name__}: {str(error).partition(chr(10))[0][:300]}"
        ) from error


def survey(network: Network) -> Survey:
    """Run the model once, on noise."""
    size, pixels = network.preprocessing.crop, network.noise(SURVEY_BATCH)
    tracker, relus = PlaceTracker(pixels, size), ReluTracker()
    modules = dict(network.module.named_modules())
    outputs: list[tuple[str, int, tuple[int, ...], Place | None]] = []

    def seen(module: str, call: int, output: Tensor | None) -> None:
        if output is not None and output.is_floating_point():
            outputs.append((module, call, tuple(output.shape), tracker.places.get(output)))
            relus.watch(output, (module, call))
        else:
            outputs.append((module, call, (), None))

    with failing_plainly(network), torch.no_grad(), watching(modules, seen), tracker, relus:
        network(pixels)

    calls = Counter(module for module, *_ in outputs)
    unusable = {name: "it only holds other modules, or is never called" for name in modules if not calls[name]}
    layers = {}
    for module, call, shape, place in outputs:
        name = module or (WHOLE_MODEL if WHOLE_MODEL not in modules else f"whole_{WHOLE_MODEL}")
        if calls[module] > 1:
            unusable[name] = (
                f"it is called {calls[module]} times in a pass. Say which: {name}@1 to {name}@{calls[module]}"
            )
            name = f"{name}@{call}"
        found = read_shape(shape, place or Place(Grid.even(size[1], size[0], size)), size)
        if found is None:
            unusable[name] = f"its output, of shape {list(shape)} for 2 pictures, is not channels on a grid"
        else:
            layers[name] = replace(
                found, name=name, module=module, call=call, feeds_relu=relus.feeds_relu((module, call))
            )
    return Survey(layers, unusable, tracker.branches_on_values)


def read_shape(shape: tuple[int, ...], place: Place, size: Size) -> Layer | None:
    """The layer that an output is, still without its name."""

    def layer(channels: int, rows: int, cols: int, layout: Layout, first_patch: int = 0) -> Layer:
        exact = place.grid.centres == "exact" and place.grid.shape == (rows, cols) != (1, 1)
        return Layer("", "", 0, channels, place.grid if exact else Grid.even(rows, cols, size), layout, first_patch)

    known = place.grid.shape
    tokens_first = len(shape) == 3 and shape[0] != SURVEY_BATCH == shape[1]
    batch, *rest = (shape[1], shape[0], shape[2]) if tokens_first else shape or (0,)
    if batch != SURVEY_BATCH or (place.is_attention and len(rest) > 1 and rest[-1] == rest[-2] not in known):
        return None
    if sum(length > 1 for length in rest) <= 1:
        return layer(max(rest, default=1), 1, 1, "channels first")
    if len(rest) == 3:
        readings: list[tuple[int, int, int, Layout]] = [
            (rest[0], rest[1], rest[2], "channels first"),
            (rest[2], rest[0], rest[1], "channels last"),
        ]
        if place.patches:  # Four dimensions among tokens are attention heads.
            readings = [reading for reading in readings if reading[1:3] == known]
        readings = [
            reading for reading in readings[:: -1 if place.channels_last else 1] if could_be(reading[1:3], known)
        ]
        return layer(*min(readings, key=lambda reading: reading[1:3] != known)) if readings else None
    if len(rest) == 2:
        tokens, channels = rest
        patches = place.patches if place.patches and tokens >= place.patches + place.trailing else None
        if not patches and tokens != channels == known[0] * known[1] and not grid_of(tokens, known):
            return layer(tokens, *known, "channels first")
        if grid := grid_of(patches or tokens, known):
            first_patch = tokens - place.trailing - patches if patches else 0
            return layer(channels, *grid, "tokens before batch" if tokens_first else "tokens", first_patch)
    return None


def could_be(grid: tuple[int, ...], known: tuple[int, int]) -> bool:
    """Whether a grid has the proportions of the last known one, and is not absurdly finer."""
    return abs(grid[0] * known[1] - grid[1] * known[0]) < min(known) and grid[0] <= 8 * known[0]


def grid_of(patches: int, known: tuple[int, int]) -> tuple[int, int] | None:
    """The known grid, or a whole-number coarsening of it, that has this many cells."""
    factor = isqrt(known[0] * known[1] // patches)
    if factor and not known[0] % factor and not known[1] % factor and known[0] * known[1] == patches * factor**2:
        return known[0] // factor, known[1] // factor
    return None
