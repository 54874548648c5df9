"""From a label file's pixels to the upright original's."""

from dataclasses import dataclass

import numpy as np
from PIL import Image

from actdb.index.publish.labels import Picture
from actdb.ingest.labels.masks import Edges, bounding_box, fill_polygons, redraw, within_columns
from actdb.ingest.labels.records import Box, Shape, Size

# The EXIF orientations that swap width and height: Pillow's turn, and whether x and y then run backwards.
TURNS = {
    5: (Image.Transpose.TRANSPOSE, False, False),
    6: (Image.Transpose.ROTATE_270, True, False),
    7: (Image.Transpose.TRANSVERSE, True, True),
    8: (Image.Transpose.ROTATE_90, False, True),
}


@dataclass(frozen=True)
class Frame:
    """A picture as a label file saw it: at some size, and either upright or as stored."""

    picture: Picture
    size: Size
    is_stored: bool = False

    @property
    def is_scaled(self) -> bool:
        return sorted(self.size) != sorted((self.picture.width, self.picture.height))

    def points(self, coordinates: list[float]) -> list[float]:
        """x, y, x, y and so on, moved to the upright original."""
        width, height = self.picture.width, self.picture.height
        if not self.is_stored and self.size == (width, height):
            return coordinates
        fractions = np.reshape(coordinates, (-1, 2)) / self.size
        if self.is_stored:
            fractions = np.where(TURNS[self.picture.orientation][1:], 1 - fractions[:, ::-1], fractions[:, ::-1])
        moved: list[float] = (fractions * (width, height)).round(6).ravel().tolist()
        return moved

    def box(self, box: Box) -> Box:
        if not self.is_stored and not self.is_scaled:
            return box
        x, y, width, height = box
        x0, y0, x1, y1 = self.points([x, y, x + width, y + height])
        return min(x0, x1), min(y0, y1), round(abs(x1 - x0), 6), round(abs(y1 - y0), 6)

    def mask(self, shape: Shape) -> Edges | None:
        width, height = self.picture.width, self.picture.height
        if shape.polygons:
            # pycocotools walks every edge a fifth of a pixel at a time, however far outside the picture it goes.
            reach = 3.0 * max(width, height)
            polygons = [self.points(polygon) for polygon in shape.polygons]
            if any(max(polygon) > reach or min(polygon) < -reach for polygon in polygons):
                polygons = [np.clip(polygon, -reach, reach).tolist() for polygon in polygons]
            return fill_polygons(polygons, width, height)
        if shape.runs and (own := find_frame(self.picture, (shape.runs.width, shape.runs.height))):
            return redraw(shape.runs, TURNS[self.picture.orientation][0] if own.is_stored else None, width, height)
        return None

    def place(self, shape: Shape) -> tuple[Box, Edges | None] | None:
        """A shape's box and mask. A mask too small to hold a pixel leaves only the box."""
        mask = self.mask(shape)
        mask = within_columns(mask, self.picture.height) if mask is not None and len(mask) else None
        if shape.box is not None:
            return self.box(shape.box), mask
        return None if mask is None else (bounding_box(mask, self.picture.height), mask)


def find_frame(picture: Picture, size: Size | None) -> Frame | None:
    """Upright, unless the size proves otherwise. None if the label file saw a picture of other proportions.

    That picture may have been stretched, cropped, padded or turned, and nothing says which.
    """
    upright = (picture.width, picture.height)
    if size is None:
        return Frame(picture, upright)
    can_turn = picture.orientation in TURNS
    if can_turn and size != upright and size == upright[::-1]:
        return Frame(picture, size, is_stored=True)
    if same_proportions(size, upright):
        return Frame(picture, size)
    if can_turn and same_proportions(size, upright[::-1]):
        return Frame(picture, size, is_stored=True)
    return None


def same_proportions(one: Size, other: Size) -> bool:
    """Whether the smaller is a scaled copy of the larger, to within a pixel of rounding."""
    small, large = sorted((one, other), key=max)
    scale = max(small) / max(large)
    return all(abs(side - scale * whole) <= 1 for side, whole in zip(small, large, strict=True))
