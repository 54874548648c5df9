"""Laying tiles out on a page, under a title and over their captions."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

from PIL import Image, ImageDraw

from actdb.render.lettering import draw_text, shortened, text_width
from actdb.render.shades import draw_legend

INK = (20, 20, 24)
SOFT_INK = (96, 96, 104)
NARROWEST = 420
LABEL_LINES = 2


@dataclass(frozen=True)
class Caption:
    rank: str
    value: str
    unit: str  # Only where the sheet mixes units.
    labels: str
    file_name: str
    group: str  # Tiles of a group start on a new row, under its name.


@dataclass(frozen=True)
class Page[Cell]:
    title: str
    subtitle: str
    cells: Sequence[tuple[Cell, Caption]]
    has_legend: bool = False
    scale: float | None = None  # The value at either end of the colours. None if each unit has its own.

    def groups(self) -> list[tuple[str, list[tuple[Cell, Caption]]]]:
        return [(name, list(cells)) for name, cells in groupby(self.cells, lambda cell: cell[1].group)]


def wrapped(text: str, size: int, width: float, most_lines: int, joint: str = " ") -> list[str]:
    """Lines that break at the joint, the last one shortened if it must be."""
    pieces = text.split(joint)
    lines: list[str] = []
    while pieces and len(lines) < most_lines - 1:
        count = 1
        while count < len(pieces) and text_width(joint.join(pieces[: count + 1]) + joint.strip(), size) <= width:
            count += 1
        lines.append(joint.join(pieces[:count]) + (joint.strip() if pieces[count:] else ""))
        pieces = pieces[count:]
    return [shortened(line, size, width) for line in (*lines, joint.join(pieces)) if line]


def draw_page(page: Page[Image.Image], columns: int, tile: int) -> Image.Image:
    size = max(10, round(tile**0.75 / 3.5))
    line, gap, margin = round(size * 1.25), round(size * 0.7), round(size * 1.6)
    groups = page.groups()
    columns = min(columns, max((len(cells) for _, cells in groups), default=1))
    width = max(columns * (tile + gap) - gap, NARROWEST)
    texts: list[tuple[float, float, str, int, tuple[int, int, int]]] = []
    pictures = []

    y = margin
    for heading, letters, ink in ((page.title, round(size * 1.6), INK), (page.subtitle, size + 1, SOFT_INK)):
        for text in wrapped(heading, letters, width, 4):
            texts.append((margin, y + letters, text, letters, ink))
            y += round(letters * 1.4)
    legend_top = y
    y += gap + line * page.has_legend
    for name, cells in groups:
        if name:
            texts.append((margin, y + size + 2, shortened(name, size + 2, width), size + 2, INK))
            y += line + gap
        for start in range(0, len(cells), columns):
            tallest = 0
            for column, (picture, caption) in enumerate(cells[start : start + columns]):
                x, baseline = margin + column * (tile + gap), y + tile + line
                pictures.append((picture, (x, y)))
                value = shortened(caption.value, size, tile * 0.7)
                texts.append(
                    (x, baseline, shortened(caption.rank, size, tile - text_width(value, size) - 2), size, INK)
                )
                texts.append((x + tile - text_width(value, size), baseline, value, size, INK))
                lines = wrapped(caption.unit, size, tile, 1) + wrapped(caption.labels, size, tile, LABEL_LINES, ", ")
                texts += [(x, baseline + line * n, text, size, SOFT_INK) for n, text in enumerate(lines, 1)]
                tallest = max(tallest, len(lines))
            y += tile + line * (1 + tallest) + gap + 3

    sheet = Image.new("RGB", (width + 2 * margin, y - gap + margin), "white")
    for picture, corner in pictures:
        sheet.paste(picture, corner)
    draw = ImageDraw.Draw(sheet)
    if page.has_legend:
        draw_legend(draw, margin, legend_top, page.scale, size, SOFT_INK)
    for text_item in texts:
        draw_text(draw, *text_item)
    return sheet
