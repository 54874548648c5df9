"""Text on pictures, in two shipped fonts that between them cover most scripts."""

from functools import cache
from itertools import groupby
from pathlib import Path

from PIL import ImageDraw, ImageFont

from actdb.messages import printable

FONT_FILES = [Path(__file__).parent / "fonts" / name for name in ("DejaVuSans.ttf", "wqy-microhei.ttc")]
NO_SUCH_LETTER = "\U0010fffd"

Colour = tuple[int, int, int] | str


@cache
def font(number: int, size: int, shaped: bool = False) -> ImageFont.FreeTypeFont:
    """Shaping joins and orders Arabic and Hebrew where Pillow can, but is slower."""
    layout = None if shaped else ImageFont.Layout.BASIC
    return ImageFont.truetype(FONT_FILES[number], size, layout_engine=layout)


@cache
def font_having(letter: str) -> int | None:
    if letter.isascii():
        return 0
    for number in range(len(FONT_FILES)):
        face = font(number, 16)
        if bytes(face.getmask(letter)) != bytes(face.getmask(NO_SUCH_LETTER)):
            return number
    return None


def runs(text: str, size: int) -> list[tuple[str, ImageFont.FreeTypeFont]]:
    """The text in stretches of one font. A letter that no font has is spelled by its code, not drawn as a box."""
    stretches = [("".join(letters), number) for number, letters in groupby(printable(text), font_having)]
    return [
        (ascii(stretch)[1:-1], font(0, size))
        if number is None
        else (stretch, font(number, size, not stretch.isascii()))
        for stretch, number in stretches
    ]


def text_width(text: str, size: int) -> float:
    return sum(face.getlength(stretch) for stretch, face in runs(text, size))


def shortened(text: str, size: int, width: float) -> str:
    """The text, ending in an ellipsis if it must to fit."""
    text = text[: int(width)]
    full = text_width(text, size)
    if full <= width:
        return text
    keep = int(len(text) * width / full)
    while keep > 0 and text_width(text[:keep] + "…", size) > width:
        keep -= 1
    return text[:keep].rstrip(", ") + "…"


def draw_text(draw: ImageDraw.ImageDraw, x: float, baseline: float, text: str, size: int, colour: Colour) -> float:
    """Return where the text ends."""
    for stretch, face in runs(text, size):
        draw.text((round(x), round(baseline)), stretch, colour, face, anchor="ls")
        x += face.getlength(stretch)
    return x
