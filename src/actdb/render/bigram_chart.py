"""Pairs of tokens as a chart: each one's two terms as a bar, beside what the real model made of it."""

import math
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from PIL import Image, ImageDraw

from actdb.render.lettering import Colour, draw_text, shortened, text_width

ROWS_PER_PAGE = 50

MARGIN, HEADER, ROW, TEXT, SMALL = 24, 132, 26, 15, 13
BARS, NUMBER, VERDICT, WIDEST_LABEL = 440, 96, 220, 340
INK, GREY, RULE, STRIPE = "#1b1f24", "#667079", "#d9dde1", "#f5f6f8"
HEAD, DIRECT, GOOD, BAD = "#1f6fb2", "#c4620a", "#1a7f45", "#b3261e"
NUMBERS = ["contribution", "margin", "activation", "logprob"]

Row = dict[str, Any]


@dataclass(frozen=True)
class Axis:
    left: float
    low: float
    high: float
    step: float

    def x(self, value: float) -> float:
        return self.left + (value - self.low) / (self.high - self.low) * BARS

    def ticks(self) -> list[float]:
        return [self.low + n * self.step for n in range(round((self.high - self.low) / self.step) + 1)]


def is_bigram_result(column_names: Collection[str]) -> bool:
    return {"head_term", "direct_term"} <= set(column_names) and not {"tokens", "text"}.isdisjoint(column_names)


def draw_bigram_chart(rows: list[Row], title: str, subtitle: str) -> Image.Image:
    rows = [{"contribution": sum(terms(row)), **row} for row in rows]
    names_neuron = len({row.get("neuron") for row in rows}) > 1
    labels = [label(row, names_neuron) for row in rows]
    widths = [sum(text_width(text, TEXT) for text, _ in parts) for parts in labels]
    label_width = min(max([120.0, *widths]), WIDEST_LABEL)
    axis = fitting_axis(rows, MARGIN + label_width + 24)
    numbers = [name for name in NUMBERS if any(number(row.get(name)) is not None for row in rows)]
    ends = {name: axis.left + BARS + 16 + NUMBER * place for place, name in enumerate(numbers, 1)}
    verdict_left = max([axis.left + BARS, *ends.values()]) + 24
    width = round(verdict_left + VERDICT * any(verdict(row)[0] for row in rows) + MARGIN)
    bottom = HEADER + ROW * len(rows)

    image = Image.new("RGB", (width, bottom + MARGIN), "white")
    draw = ImageDraw.Draw(image)
    draw_text(draw, MARGIN, 38, shortened(title, 20, width - 2 * MARGIN), 20, INK)
    draw_text(draw, MARGIN, 62, shortened(subtitle, SMALL, width - 2 * MARGIN), SMALL, GREY)
    draw_legend(draw, 92)
    for top in range(HEADER, bottom, 2 * ROW):
        draw.rectangle((MARGIN - 8, top, width - MARGIN + 8, top + ROW - 1), STRIPE)
    for tick in axis.ticks():
        draw.line((axis.x(tick), HEADER - 4, axis.x(tick), bottom), GREY if abs(tick) < axis.step / 2 else RULE)
        text = f"{round(tick, 9):g}"
        draw_text(draw, axis.x(tick) - text_width(text, SMALL) / 2, HEADER - 10, text, SMALL, GREY)
    for name, end in ends.items():
        draw_text(draw, end - text_width(name, SMALL), HEADER - 10, name, SMALL, GREY)

    for row, parts, top in zip(rows, labels, range(HEADER, bottom, ROW), strict=True):
        baseline, x = top + ROW - 8, float(MARGIN)
        for place, (text, colour) in enumerate(parts):
            room = MARGIN + label_width + 1 - x - sum(min(text_width(t, TEXT), 110) for t, _ in parts[place + 1 :])
            x = draw_text(draw, x, baseline, shortened(text, TEXT, room), TEXT, colour)
        draw_bar(draw, axis, row, top)
        for name, end in ends.items():
            text = "" if (value := number(row.get(name))) is None else f"{value:.2f}"
            draw_text(draw, end - text_width(text, TEXT), baseline, text, TEXT, INK)
        words, colour = verdict(row)
        draw_text(draw, verdict_left, baseline, shortened(words, SMALL, VERDICT), SMALL, colour)
    return image


def number(value: Any) -> float | None:
    try:
        return float(value) if math.isfinite(value) else None
    except TypeError:
        return None


def terms(row: Row) -> tuple[float, float]:
    return number(row["head_term"]) or 0.0, number(row["direct_term"]) or 0.0


def label(row: Row, names_neuron: bool) -> list[tuple[str, Colour]]:
    """Each token in the colour of its term."""
    first, space, second = str(row.get("tokens") or "").partition(" ")
    parts: list[tuple[str, Colour]] = [(first + space, HEAD), (second, DIRECT)]
    if not space:
        parts = [(str(row.get("text") or first).replace(" ", "␣"), INK)]
    return [*parts, (f"  neuron {row['neuron']}", GREY)] if names_neuron else parts


def verdict(row: Row) -> tuple[str, Colour]:
    if row.get("failed_test"):
        return f"failed {row['failed_test']}", GREY
    if row.get("confirmed") is None:
        return "", GREY
    return ("✓ confirmed", GOOD) if row["confirmed"] else ("✗ not confirmed", BAD)


def fitting_axis(rows: list[Row], left: float) -> Axis:
    low = min([0.0, *(sum(min(term, 0) for term in terms(row)) for row in rows)])
    high = max([0.01, *(sum(max(term, 0) for term in terms(row)) for row in rows)])
    power = 10 ** math.floor(math.log10((high - low) / 8))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= (high - low) / 8)
    return Axis(left, math.floor(low / step) * step, math.ceil(high / step) * step, step)


def draw_bar(draw: ImageDraw.ImageDraw, axis: Axis, row: Row, top: int) -> None:
    """Positive terms stack to the right of zero and negative ones to the left. A mark shows their sum."""
    reached = {True: 0.0, False: 0.0}
    for term, colour in zip(terms(row), (HEAD, DIRECT), strict=True):
        start = reached[term > 0]
        reached[term > 0] += term
        left, right = sorted((axis.x(start), axis.x(start + term)))
        draw.rectangle((left, top + 6, right, top + ROW - 7), colour)
    total = axis.x(sum(terms(row)))
    draw.rectangle((total - 1, top + 3, total + 1, top + ROW - 4), INK)


def draw_legend(draw: ImageDraw.ImageDraw, baseline: int) -> None:
    x = float(MARGIN)
    for words, colour, width in [
        ("head term, from the first token", HEAD, 14),
        ("direct term, from the second", DIRECT, 14),
        ("their sum, the contribution", INK, 2),
    ]:
        draw.rectangle((x, baseline - 11, x + width, baseline + 1), colour)
        x = draw_text(draw, x + width + 7, baseline, words, SMALL, INK) + 22
