"""Results that are drawn as a chart, not as crops. Each is recognised by its columns."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any

from PIL import Image

from actdb.render import bigram_chart, histogram_chart


@dataclass(frozen=True)
class Chart:
    fits: Callable[[Collection[str]], bool]
    draw: Callable[[list[dict[str, Any]], str, str], Image.Image]  # Rows, title, subtitle.
    rows_per_page: int


CHARTS = [
    Chart(bigram_chart.is_bigram_result, bigram_chart.draw_bigram_chart, bigram_chart.ROWS_PER_PAGE),
    Chart(histogram_chart.is_histogram_result, histogram_chart.draw_histogram_chart, histogram_chart.ROWS_PER_PAGE),
]


def chart_for(columns: Collection[str]) -> Chart | None:
    return next((chart for chart in CHARTS if chart.fits(columns)), None)
