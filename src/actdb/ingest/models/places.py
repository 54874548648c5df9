"""Following where each cell lies in the input, by watching the operations of one forward pass."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils.weak import WeakIdKeyDictionary

from actdb.geometry import Axis, Grid, Size

SLIDING = {
    "conv2d": ("input", "weight", "bias", "stride", "padding", "dilation"),
    "max_pool2d": ("input", "kernel_size", "stride", "padding", "dilation"),
    "max_pool2d_with_indices": ("input", "kernel_size", "stride", "padding", "dilation"),
    "avg_pool2d": ("input", "kernel_size", "stride", "padding"),
}
MOVES_CELLS = {"flip", "fliplr", "flipud", "rot90", "gather", "grid_sample", "interpolate", "conv_transpose2d"}
PRODUCTS = {"matmul", "__matmul__", "bmm", "einsum"}
READS_VALUES = {"__bool__", "__int__", "__float__", "__index__", "item", "tolist", "numpy", "nonzero", "equal"}


@dataclass(frozen=True)
class Place:
    """What is known of a tensor that was computed from the picture."""

    grid: Grid
    channels_last: bool = False
    patches: int | None = None  # How many of its tokens are patches, once others have joined them.
    trailing: int = 0  # How many tokens come after the patches.
    is_attention: bool = False  # Cells by cells, which can look like a grid.

    def unsure(self) -> Place:
        return replace(self, grid=replace(self.grid, centres="even"))


def tensors_in(value: Any) -> Iterator[Tensor]:
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, Mapping | list | tuple):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from tensors_in(item)


class PlaceTracker(TorchFunctionMode):
    """An operation that it does not know passes places on unchanged. If that was wrong, shapes stop matching them."""

    def __init__(self, pixels: Tensor, input_size: Size) -> None:
        super().__init__()
        self.places = WeakIdKeyDictionary()
        self.places[pixels] = Place(Grid(Axis(input_size[1]), Axis(input_size[0])), channels_last=True)
        self.branches_on_values = False  # If so, one traced graph cannot stand for the model.

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        result = func(*args, **kwargs)
        name = getattr(func, "__name__", "")
        if name.startswith("new_") or name.endswith("_like"):
            return result
        borrows_form = name == "to" or name.endswith("_as")
        sources = [t for t in tensors_in(args[:1] if borrows_form else [args, kwargs]) if t in self.places]
        if not sources:
            return result
        self.branches_on_values |= name in READS_VALUES
        largest = max(sources, key=Tensor.numel)
        place = self.places[largest]
        if name in MOVES_CELLS or any(self.places[source].grid != place.grid for source in sources):
            place = place.unsure()
        for output in tensors_in(result):
            if name in PRODUCTS and len(sources) > 1:
                place = replace(place, is_attention=not any(self.places[source].is_attention for source in sources))
            self.places[output] = follow(place, name, largest, output, args, kwargs)
        return result


def follow(place: Place, name: str, source: Tensor, output: Tensor, args: Sequence[Any], kwargs: Any) -> Place:
    if name in SLIDING and source.shape[-2:] != (1, 1):  # A gate on pooled values is spread back over the same grid.
        return slide(place, source, output, dict(zip(SLIDING[name], args, strict=False)) | kwargs)
    if name == "pad" and source.ndim == 4 and not place.channels_last and source.shape[2:] == place.grid.shape:
        sides = [*(args[1] if len(args) > 1 else kwargs["pad"]), 0, 0]  # Left, right, top, bottom.
        rows = place.grid.rows.after(output.shape[2], padding=sides[2])
        cols = place.grid.cols.after(output.shape[3], padding=sides[0])
        return replace(place, grid=replace(place.grid, rows=rows, cols=cols))
    if name == "permute" and source.ndim == 4:
        order = kwargs.get("dims") or (args[1] if len(args) == 2 else args[1:])
        return replace(
            place, channels_last={(0, 2, 3, 1): True, (0, 3, 1, 2): False}.get(tuple(order), place.channels_last)
        )
    if name in ("cat", "concat", "concatenate") and source.ndim == 3 and output.shape[1] > source.shape[1]:
        pieces = list(args[0] if args else kwargs["tensors"])
        after = pieces[next(number for number, piece in enumerate(pieces) if piece is source) + 1 :]
        trailing = place.trailing + sum(piece.shape[1] for piece in after)
        if output.shape[2] == source.shape[2] and output.shape[1] < 2 * source.shape[1]:
            return replace(place, patches=place.patches or source.shape[1], trailing=trailing)
    return place


def slide(place: Place, source: Tensor, output: Tensor, given: dict[str, Any]) -> Place:
    def pair(value: Any) -> list[int]:
        return [value] * 2 if isinstance(value, int) else (list(value) * 2)[:2]

    is_conv = "weight" in given
    kernel = pair(given["weight"].shape[2:] if is_conv else given["kernel_size"])
    spans = [dilation * (size - 1) + 1 for dilation, size in zip(pair(given.get("dilation", 1)), kernel, strict=True)]
    strides = pair(given.get("stride") or (1 if is_conv else kernel))
    padding = given.get("padding", 0)
    if isinstance(padding, str):
        padding = [(span - 1) // 2 for span in spans] if padding == "same" else 0
    rows, cols = (
        axis.after(*window)
        for axis, *window in zip(
            (place.grid.rows, place.grid.cols), output.shape[-2:], spans, strides, pair(padding), strict=True
        )
    )
    return Place(Grid(rows, cols, place.grid.centres if source.shape[-2:] == place.grid.shape else "even"))
