"""The one colour scale of highlights and heat maps: orange above zero and blue below."""

from PIL import ImageDraw

from actdb.render.lettering import draw_text, text_width

POSITIVE, NEGATIVE = (255, 140, 26), (56, 140, 255)
STRONGEST = 0.85  # The opacity at either end, where dark letters can still be read.
LEGEND_WIDTH = 160


def shade(share: float) -> tuple[int, int, int]:
    """On white, for a share of the scale from -1 to 1."""
    red, green, blue = (round(255 + (part - 255) * STRONGEST * abs(share)) for part in (NEGATIVE, POSITIVE)[share > 0])
    return red, green, blue


def draw_legend(
    draw: ImageDraw.ImageDraw, x: float, top: float, scale: float | None, size: int, ink: tuple[int, int, int]
) -> None:
    """With no scale, each unit has its own."""
    low, high = (f"−{scale:.3g}", f"+{scale:.3g}") if scale else ("−", "+  on each unit's own scale")
    left = x + text_width(low, size) + 6
    draw_text(draw, x, top + size, low, size, ink)
    for step in range(LEGEND_WIDTH + 1):
        draw.line((left + step, top + 1, left + step, top + size + 1), shade(2 * step / LEGEND_WIDTH - 1))
    draw.rectangle((left, top + 1, left + LEGEND_WIDTH, top + size + 1), outline=(200, 200, 205))
    draw_text(draw, left + LEGEND_WIDTH + 6, top + size, high, size, ink)
