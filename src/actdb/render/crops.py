"""Drawing one tile: a square crop around the peak, or the whole photograph with its marks."""

import io
import math
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from PIL import Image, ImageChops, ImageDraw, ImageFilter

from actdb.archives import Unreadable
from actdb.errors import UserError
from actdb.index.connection import Connection
from actdb.index.labels import Object, objects_in
from actdb.index.places import previews_by_key
from actdb.messages import counted, say
from actdb.pictures import FULL_RANGE, PictureFiles, memory_turn, open_picture, upright_rgb
from actdb.render.lettering import draw_text, shortened, text_width
from actdb.render.tiles import Tile

MOST_ENLARGEMENT = 1.3  # A preview enlarged more than this looks soft, so the original is read.
BEYOND_EDGE = (232, 232, 232)
PEAK_COLOUR = (255, 40, 90)
BOX_COLOUR = (255, 214, 0)
OUTLINE_COLOUR = (0, 240, 255)


@dataclass(frozen=True)
class TileStyle:
    size: int = 128
    crop: float = 0.45  # The crop's side, as a share of the model's input.
    whole: bool = False
    outline: bool = False
    originals: bool = True
    beyond: tuple[int, int, int] = BEYOND_EDGE  # The colour of what lies past the picture's edge.
    boxes: bool = True  # On a whole photograph. A page that draws its own leaves them off.


@dataclass(frozen=True)
class Frame:
    """The square of the original that a tile shows. It may reach past the edges."""

    left: float
    top: float
    scale: float  # Tile pixels for each pixel of the original.

    def point(self, x: float, y: float) -> tuple[float, float]:
        return (x - self.left) * self.scale, (y - self.top) * self.scale


def frame_of(tile: Tile, style: TileStyle) -> Frame:
    x, y, width, height = (0, 0, tile.image["width"], tile.image["height"]) if style.whole else tile.window
    centre, side = (x + width / 2, y + height / 2), max(width, height)
    if tile.peak and not style.whole:
        centre, side = tile.peak, style.crop * min(width, height)
    return Frame(centre[0] - side / 2, centre[1] - side / 2, style.size / side)


def draw_tiles(connection: Connection, tiles: Sequence[Tile], style: TileStyle) -> list[Image.Image]:
    keys = {tile.image["image_key"] for tile in tiles}
    previews = previews_by_key(connection, keys)
    objects = objects_in(connection, keys) if style.whole or style.outline else {}
    files = cache(lambda root: PictureFiles(Path(root)))
    lacking = []

    def draw(tile: Tile) -> Image.Image:
        frame, image = frame_of(tile, style), tile.image
        jpeg = previews.get(image["image_key"])
        preview = Image.open(io.BytesIO(jpeg), formats=["JPEG"]) if jpeg else None
        wanted = min(frame.scale / MOST_ENLARGEMENT, 1) * image["width"]
        drawn = None
        if style.originals and (preview is None or preview.width < wanted):
            try:
                drawn = cut_original(files(image["root"]), tile, frame, style)
            except OSError, KeyError, Unreadable:
                lacking.append(tile)
        if drawn is None:
            drawn = (
                cut(preview, (0, 0, image["width"], image["height"]), frame, style.size, style.beyond)
                if preview
                else blank(style.size)
            )
        if tile.heat:
            from actdb.render.heat import heat_grid, heated  # With NumPy.

            drawn = heated(drawn, cut(*heat_grid(tile), frame, style.size))
        mark(drawn, tile, frame, style, objects.get(image["image_key"], []))
        return drawn

    with ThreadPoolExecutor(4) as pool:
        pictures = list(pool.map(draw, tiles))
    report_lacking(lacking, [tile for tile in lacking if tile.image["image_key"] not in previews], len(tiles))
    return pictures


def report_lacking(lacking: list[Tile], undrawn: list[Tile], total: int) -> None:
    if undrawn:
        where = f"{undrawn[0].image['file_name']} in {Path(undrawn[0].image['root']).name}"  # Reports show this.
        problem = f"no preview, and an original that is gone or changed, such as {where}."
        if len(undrawn) == total:
            raise UserError(f"These images have {problem} If the folder moved, run the scan's ingest again on it.")
        say(f"Left {counted(len(undrawn), 'tile')} blank, having {problem}")
    if soft := len(lacking) - len(undrawn):
        say(f"Enlarged the previews of {counted(soft, 'tile')}, as their originals are gone or changed.")


def cut_original(files: PictureFiles, tile: Tile, frame: Frame, style: TileStyle) -> Image.Image:
    contents = files.read_if(tile.image["file_name"], tile.image["sha256"])
    if contents is None:
        raise Unreadable("it is gone or has changed")
    opened = open_picture(contents)
    with memory_turn(opened):
        # A JPEG decodes much faster at a half, a quarter or an eighth of its size, where that is still enough.
        opened.draft(None, (math.ceil(opened.width * frame.scale), math.ceil(opened.height * frame.scale)))
        covers = (0, 0, tile.image["width"], tile.image["height"])
        return cut(upright_rgb(opened, tile.image["white"] or FULL_RANGE)[0], covers, frame, style.size, style.beyond)


def cut(
    picture: Image.Image,
    covers: tuple[float, float, float, float],
    frame: Frame,
    size: int,
    beyond: int | tuple[int, int, int] = 0,
) -> Image.Image:
    """The frame's square of a picture that `covers` a box of the original. What lies beyond is left plain."""
    tile = Image.new(picture.mode, (size, size), beyond)
    left, top, right, bottom = *frame.point(*covers[:2]), *frame.point(*covers[2:])
    x0, y0, x1, y1 = (min(max(round(edge), 0), size) for edge in (left, top, right, bottom))
    if x1 > x0 and y1 > y0:
        across, down = picture.width / (right - left), picture.height / (bottom - top)
        box = (
            max((x0 - left) * across, 0),
            max((y0 - top) * down, 0),
            min((x1 - left) * across, picture.width),
            min((y1 - top) * down, picture.height),
        )
        tile.paste(picture.resize((x1 - x0, y1 - y0), Image.Resampling.BICUBIC, box), (x0, y0))
    return tile


def blank(size: int) -> Image.Image:
    tile, letters = Image.new("RGB", (size, size), BEYOND_EDGE), max(size // 12, 8)
    draw_text(
        ImageDraw.Draw(tile), (size - text_width("no picture", letters)) / 2, size / 2, "no picture", letters, "gray"
    )
    return tile


def mark(picture: Image.Image, tile: Tile, frame: Frame, style: TileStyle, objects: Sequence[Object]) -> None:
    draw, line = ImageDraw.Draw(picture), max(1, round(style.size / 200))
    if style.whole and style.boxes:
        for item in objects:
            draw.rectangle(box_on(frame, item), outline=BOX_COLOUR, width=line)
    if style.outline and tile.peak:
        for item in objects:
            if item.covers(*tile.peak):
                outline(picture, item, frame, line + 1)
    if style.whole and style.boxes:
        for item in objects:
            name_box(draw, box_on(frame, item), item.category, max(9, style.size // 36))
    if tile.peak and (style.whole or style.outline):
        (x, y), radius = frame.point(*tile.peak), max(4, style.size / 36)
        draw.circle((x, y), radius + 1, outline="white", width=line + 3)
        draw.circle((x, y), radius, outline=PEAK_COLOUR, width=line + 1)


def box_on(frame: Frame, item: Object) -> tuple[float, float, float, float]:
    return *frame.point(item.x, item.y), *frame.point(item.x + item.width, item.y + item.height)


def name_box(draw: ImageDraw.ImageDraw, box: tuple[float, float, float, float], name: str, size: int) -> None:
    """Only a box with room gets its name, or a crowd would hide the photograph."""
    left, top, right, bottom = box
    if right - left >= 3 * size and bottom - top >= 3 * size:
        name = shortened(name, size, right - left - 4)
        draw.rectangle((left, top, left + text_width(name, size) + 3, top + size + 2), BOX_COLOUR)
        draw_text(draw, left + 2, top + size - 1, name, size, "black")


def outline(picture: Image.Image, item: Object, frame: Frame, line: int) -> None:
    mask, box = item.mask(), item.mask_box()
    if mask is None or box is None:
        ImageDraw.Draw(picture).rectangle(box_on(frame, item), outline=OUTLINE_COLOUR, width=line)
        return
    inside = cut(mask, box, frame, picture.width).point(lambda value: 255 * (value > 127))
    edge = ImageChops.subtract(
        inside.filter(ImageFilter.MaxFilter(3)), inside.filter(ImageFilter.MinFilter(2 * line - 1))
    )
    picture.paste(OUTLINE_COLOUR, mask=edge)
