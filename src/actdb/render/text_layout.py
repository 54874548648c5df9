"""Laying excerpts out on a page: a line for each, lined up on the peak, or each passage whole."""

from collections.abc import Iterator, Sequence

from PIL import Image, ImageDraw

from actdb.render.excerpts import Excerpt, Piece
from actdb.render.layout import INK, SOFT_INK, Caption, Page, wrapped
from actdb.render.lettering import draw_text, shortened, text_width
from actdb.render.shades import draw_legend, shade

SIZE, SMALL, LINE, MARGIN = 15, 12, 26, 20
NUMBERS, TEXT, SOURCE, GAP = 96, 880, 240, 16  # Widths, from left to right.
PEAK_AT = 520  # A causal model has seen only what comes before the peak, so that gets more room.
WIDTH = NUMBERS + TEXT + SOURCE + 2 * GAP
MOST_PIECES = 200  # On either side of a peak. No more can fit.

Line = list[tuple[float, Piece, bool]]  # Where each piece starts, and whether it is the peak.


def aligned(excerpt: Excerpt) -> Line:
    before, after = (
        excerpt.around(MOST_PIECES, MOST_PIECES) if excerpt.peak is not None else ([], excerpt.pieces[:MOST_PIECES])
    )
    line: Line = []
    x: float = PEAK_AT
    for piece in reversed(before):
        if (x := x - text_width(piece.text, SIZE)) < 0:
            break
        line.append((x, piece, False))
    x = 0 if excerpt.peak is None else PEAK_AT
    for number, piece in enumerate(after):
        if number and x + text_width(piece.text, SIZE) > TEXT:
            break
        line.append(
            (x, piece._replace(text=shortened(piece.text, SIZE, TEXT - x + 1)), not number and excerpt.peak is not None)
        )
        x += text_width(piece.text, SIZE)
    return line


def wrapped_lines(excerpt: Excerpt) -> Iterator[Line]:
    line: Line = []
    x = 0.0
    for number, piece in enumerate(excerpt.pieces):
        width = text_width(piece.text, SIZE)
        if line and (x + width > TEXT - 80 * piece.text.startswith(" ") or line[-1][1].ends_line):
            yield line
            line, x = [], 0
        line.append((x, piece, number == excerpt.peak))
        x += width
    yield line


def draw_line(draw: ImageDraw.ImageDraw, line: Line, left: float, top: float) -> None:
    for x, piece, is_peak in sorted(line, key=lambda item: item[2]):
        box = round(left + x), top + 2, round(left + x + text_width(piece.text, SIZE)), top + LINE - 4
        draw.rectangle(box, shade(piece.share), outline=INK if is_peak else None)
    for x, piece, _ in line:
        draw_text(draw, left + x, top + SIZE + 2, piece.text, SIZE, INK if piece.text.strip("↵→") else SOFT_INK)


def draw_text_page(page: Page[Excerpt], whole: bool) -> Image.Image:
    headings = [
        (text, size, ink)
        for heading, size, ink in ((page.title, 18, INK), (page.subtitle, SMALL, SOFT_INK))
        for text in wrapped(heading, size, WIDTH, 3)
    ]
    groups = [
        (name, [(list(wrapped_lines(excerpt)) if whole else [aligned(excerpt)], caption) for excerpt, caption in cells])
        for name, cells in page.groups()
    ]
    lines = sum(bool(name) + sum(len(lines) + whole / 2 for lines, _ in rows) for name, rows in groups)
    sheet = Image.new("RGB", (WIDTH + 2 * MARGIN, round((len(headings) + 1 + lines) * LINE) + 2 * MARGIN), "white")
    draw, y = ImageDraw.Draw(sheet), float(MARGIN)
    for text, size, ink in headings:
        draw_text(draw, MARGIN, y + size, text, size, ink)
        y += LINE
    draw_legend(draw, MARGIN, y - 4, page.scale, SMALL, SOFT_INK)
    y += LINE
    for name, rows in groups:
        if name:
            draw_text(draw, MARGIN, y + SIZE + 2, shortened(name, SIZE - 1, WIDTH), SIZE - 1, INK)
            draw.line((MARGIN, y + LINE - 3, MARGIN + WIDTH, y + LINE - 3), (222, 222, 226))
            y += LINE
        y = draw_rows(draw, rows, y, whole)
    return sheet


def draw_rows(draw: ImageDraw.ImageDraw, rows: Sequence[tuple[list[Line], Caption]], y: float, whole: bool) -> float:
    for lines, caption in rows:
        baseline, value = y + SIZE + 2, shortened(caption.value, SMALL, NUMBERS * 0.6)
        draw_text(draw, MARGIN, baseline, shortened(caption.rank, SMALL, NUMBERS * 0.45), SMALL, SOFT_INK)
        draw_text(draw, MARGIN + NUMBERS - text_width(value, SMALL), baseline, value, SMALL, INK)
        source = " · ".join(filter(None, (caption.unit, caption.labels)))
        draw_text(draw, MARGIN + WIDTH - SOURCE, baseline, shortened(source, SMALL, SOURCE), SMALL, SOFT_INK)
        for line in lines:
            draw_line(draw, line, MARGIN + NUMBERS + GAP, y)
            y += LINE
        y += LINE / 2 * whole
    return y
