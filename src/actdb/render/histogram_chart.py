"""A histogram as a chart: a panel for each label, one above another on the same axis of values."""

import math
from collections.abc import Collection
from typing import Any

from PIL import Image, ImageDraw

from actdb.errors import UserError
from actdb.messages import counted
from actdb.render.lettering import draw_text, shortened, text_width

ROWS_PER_PAGE = 10_000
MAX_LABELS = 50

WIDTH, MARGIN, LEFT, HEADER, PANEL, BARS, FOOTER, TEXT, SMALL = 960, 24, 76, 80, 146, 104, 62, 15, 13
RIGHT = WIDTH - 2 * MARGIN
INK, GREY, RULE, REST = "#1b1f24", "#667079", "#e3e6e9", "#8a949d"
COLOURS = ["#1f6fb2", "#c4620a", "#1a7f45", "#8250b5", "#b3261e", "#0f7f86"]

Bar = tuple[float, float, float]  # From, to, images.


def is_histogram_result(column_names: Collection[str]) -> bool:
    return {"bin_low", "bin_high", "images"} <= set(column_names)


def draw_histogram_chart(rows: list[dict[str, Any]], title: str, subtitle: str) -> Image.Image:
    """Bars are shares of their own label's images, on one scale, so that a rare label compares with a common one."""
    panels = bars_by_label(rows)
    low = min(bar[0] for bars in panels.values() for bar in bars)
    high = max(bar[1] for bars in panels.values() for bar in bars)
    totals = {label: sum(images for _, _, images in bars) for label, bars in panels.items()}
    tallest = max(images / (totals[label] or 1) for label, bars in panels.items() for _, _, images in bars) or 1

    def x(value: float) -> int:
        return round(LEFT + (value - low) / (high - low) * (RIGHT - LEFT))

    image = Image.new("RGB", (WIDTH, HEADER + PANEL * len(panels) + FOOTER), "white")
    draw = ImageDraw.Draw(image)
    draw_text(draw, MARGIN, 38, shortened(title, 20, WIDTH - 2 * MARGIN), 20, INK)
    draw_text(draw, MARGIN, 62, shortened(subtitle, SMALL, WIDTH - 2 * MARGIN), SMALL, GREY)
    for place, (label, bars) in enumerate(panels.items()):
        floor = HEADER + PANEL * (place + 1)
        colour = REST if label in ("none of these", "unknown") else COLOURS[place % len(COLOURS)]
        end = draw_text(draw, LEFT, floor - BARS - 10, shortened(label, TEXT, 600), TEXT, INK)
        draw_text(draw, end + 10, floor - BARS - 10, counted(round(totals[label]), "image"), SMALL, GREY)
        for tick in ticks(low, high, 10):
            draw.line((x(tick), floor - BARS, x(tick), floor + 4), GREY if tick == 0 else RULE)
        for share in ticks(0, tallest, 4):
            y, text = floor - share / tallest * BARS, f"{100 * share:.3g}%"
            draw.line((LEFT, y, RIGHT, y), RULE)
            draw_text(draw, LEFT - 8 - text_width(text, SMALL), y + 4, text, SMALL, GREY)
        for start, stop, images in bars:
            if images:  # A lone image in the tail is often the point, so every bar is tall enough to see.
                height = max(images / totals[label] / tallest * BARS, 2)
                draw.rectangle((x(start), floor - height, max(x(stop) - 2, x(start)), floor), colour)
        draw.line((LEFT, floor, RIGHT, floor), GREY)

    floor = HEADER + PANEL * len(panels)
    poles = {"max": "highest value", "min": "lowest value"}
    caption = f"{poles.get(str(rows[0].get('pole')), 'value')} in each image; bars are shares of each label's images"
    for tick in ticks(low, high, 10):
        draw_text(draw, x(tick) - text_width(f"{tick:g}", SMALL) / 2, floor + 20, f"{tick:g}", SMALL, INK)
    draw_text(draw, (LEFT + RIGHT - text_width(caption, SMALL)) / 2, floor + 44, caption, SMALL, GREY)
    return image


def bars_by_label(rows: list[dict[str, Any]]) -> dict[str, list[Bar]]:
    panels: dict[str, list[Bar]] = {}
    for row in rows:
        try:
            start, stop, images = (float(row[column]) for column in ("bin_low", "bin_high", "images"))
        except TypeError, ValueError:
            start = stop = images = math.nan
        if not (math.isfinite(stop - start + images) and start < stop and images >= 0):
            raise UserError("A histogram needs numbers in every row: bin_low below bin_high, and images from 0 up.")
        panels.setdefault(str(row.get("label", "all images")), []).append((start, stop, images))
    if len(panels) > MAX_LABELS:
        raise UserError(f"A histogram shows at most {MAX_LABELS} labels, and these rows have {len(panels):,}.")
    return panels


def ticks(low: float, high: float, most: int) -> list[float]:
    """Round numbers from low to high, with at most `most` steps between them."""
    power = 10.0 ** math.floor(math.log10((high - low) / most))
    step = next(power * factor for factor in (1, 2, 5, 10, 20) if power * factor >= (high - low) / most)
    return [n * step for n in range(math.ceil(low / step), math.floor(high / step) + 1)]
