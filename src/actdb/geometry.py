"""Cells, the model's input and the original's pixels. Coordinates are continuous: pixel i spans i to i + 1.

A scan stores a Grid for each layer and a window for each image. SQL's pixel_x and pixel_y join the two.
"""

from dataclasses import dataclass
from typing import Literal

from PIL import Image

Size = tuple[int, int]  # Width, height.


@dataclass(frozen=True)
class Preprocessing:
    """How a picture becomes a model's input: resize, crop the centre, then (value / 255 - mean) / std.

    `resize` is the length of the shorter side, or a (width, height) to squeeze the picture into. Libraries disagree
    by a pixel when they round, which moves every value, so `rounding` says whose way is meant.
    """

    resize: int | Size = 256
    crop: Size = (224, 224)
    interpolation: str = "bilinear"
    mean: tuple[float, ...] = (0.485, 0.456, 0.406)
    std: tuple[float, ...] = (0.229, 0.224, 0.225)
    rounding: Literal["torchvision", "transformers", "nearest"] = "torchvision"

    def __post_init__(self) -> None:
        if isinstance(self.crop, int):
            object.__setattr__(self, "crop", (self.crop, self.crop))

    def resized_size(self, size: Size) -> Size:
        if not isinstance(self.resize, int):
            return self.resize[0], self.resize[1]
        shorter, longer = sorted(size)
        if self.rounding == "nearest":
            scaled = max(self.resize, round(longer * (self.resize / shorter)))
        else:
            scaled = int(self.resize * longer / shorter)
        return (self.resize, scaled) if size[0] == shorter else (scaled, self.resize)

    def crop_box(self, resized: Size) -> tuple[int, int, int, int]:
        spare = resized[0] - self.crop[0], resized[1] - self.crop[1]
        left, top = (round(length / 2) if self.rounding == "torchvision" else length // 2 for length in spare)
        return left, top, left + self.crop[0], top + self.crop[1]

    def resized(self, picture: Image.Image) -> Image.Image:
        return picture.resize(self.resized_size(picture.size), Image.Resampling[self.interpolation.upper()])

    def cropped(self, resized: Image.Image) -> Image.Image:
        return resized.crop(self.crop_box(resized.size))

    def window(self, size: Size) -> tuple[float, float, float, float]:
        """The x, y, width and height of what the model sees of a picture of this size."""
        resized = self.resized_size(size)
        left, top, _, _ = self.crop_box(resized)
        across, down = size[0] / resized[0], size[1] / resized[1]
        return left * across, top * down, self.crop[0] * across, self.crop[1] * down


@dataclass(frozen=True)
class Axis:
    """Cell i of `cells` is centred at origin + i * stride in the model's input."""

    cells: int
    origin: float = 0.5
    stride: float = 1.0

    @staticmethod
    def even(cells: int, pixels: int) -> Axis:
        return Axis(cells, pixels / cells / 2, pixels / cells)

    def after(self, cells: int, span: int = 1, stride: int = 1, padding: int = 0) -> Axis:
        """The axis that a sliding window makes of this one."""
        return Axis(cells, self.origin + self.stride * ((span - 1) / 2 - padding), self.stride * stride)


@dataclass(frozen=True)
class Grid:
    rows: Axis
    cols: Axis
    centres: Literal["exact", "even", "none"] = "exact"

    @staticmethod
    def even(rows: int, cols: int, input_size: Size) -> Grid:
        centres: Literal["even", "none"] = "even" if rows * cols > 1 else "none"
        return Grid(Axis.even(rows, input_size[1]), Axis.even(cols, input_size[0]), centres)

    @property
    def shape(self) -> tuple[int, int]:
        return self.rows.cells, self.cols.cells
