"""SQL with its values written in, so that what people are shown is the very text that ran."""

import math
from typing import Any

from actdb.index.connection import literal
from actdb.messages import UNPRINTABLE


def call(query: str, *values: Any, **named: Any) -> str:
    """SQL for a saved query. An empty list is left to its default."""
    names = (f"{name} := {as_sql(value)}" for name, value in named.items() if value != [])
    return f"FROM {query}({', '.join([*map(as_sql, values), *names])})"


def as_sql(value: Any) -> str:
    """Control codes are spelled out, since people paste this into terminals."""
    if value is None:
        return "NULL"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(as_sql, value))}]"
    if isinstance(value, str):
        return UNPRINTABLE.sub(lambda match: f"' || chr({ord(match[0])}) || '", literal(value))
    return str(value).lower() if math.isfinite(value) else f"'{value}'::DOUBLE"
