"""How templates spell numbers, lists and users' text."""

import json
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any
from urllib.parse import urlencode

from markupsafe import Markup

from actdb.messages import byte_size, counted, input_noun, printable
from actdb.render.excerpts import visible_token
from actdb.render.report_exhibits import figure, proper_tops


def harmless(value: Any) -> Any:
    """Applied to all that a template prints. Escaping leaves in the marks that reorder the text around them."""
    if isinstance(value, str) and not isinstance(value, Markup) and not value.isprintable():
        return "".join(letter if letter in "\n\r\t" else printable(letter) for letter in value)
    return "" if value is None else value


def number(value: float | None, places: int | None = None) -> str:
    """To three figures, unless told how many places."""
    if value is None:
        return "–"
    if places is None:
        places = 2 - math.floor(math.log10(abs(value))) if math.isfinite(value) and value else 0
    return (f"{value:z,.{max(places, 0)}f}" if places < 7 else f"{value:.2e}").replace("-", "−")


def percent(share: float | None) -> str:
    return "–" if share is None else f"{share:.1%}" if 0 < share < 0.1 else f"{share:.0%}"


def ticks(low: float, high: float) -> list[tuple[float, str]]:
    """Three to six round values along an axis, each with its label."""
    if not (math.isfinite(high - low) and high > low):
        return []
    power = 10.0 ** math.floor(math.log10((high - low) / 6))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= (high - low) / 6)
    places = -math.floor(math.log10(step))
    return [(n * step, number(n * step, places)) for n in range(math.ceil(low / step), math.floor(high / step) + 1)]


def list_text(names: Sequence[str]) -> str:
    """As a list parameter is written: with commas, or as JSON when a name would be misread."""
    is_plain = not any("," in name or name.lstrip().startswith("[") for name in names)
    return ",".join(names) if is_plain else json.dumps(list(names), ensure_ascii=False)


def query_string(arguments: Mapping[str, Any]) -> str:
    return urlencode(arguments, safe=":,")


FILTERS: dict[str, Callable[..., Any]] = {
    "number": number,
    "percent": percent,
    "counted": counted,
    "byte_size": byte_size,
    "list_text": list_text,
    "proper_tops": proper_tops,
    "figure": figure,
    "token": visible_token,
    "noun": input_noun,
}
