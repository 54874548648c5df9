"""Rows as aligned text, fitted to a terminal if there is one."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import IO, Any

from actdb.index.questions import BATCH_ROWS, Result
from actdb.messages import printable

GAP = "  "
NARROWEST_TEXT = 16


@dataclass
class Column:
    name: str
    cells: list[str]
    is_number: bool
    width: int


def write_table(result: Result, out: IO[str], max_rows: int | None = None, max_width: int | None = None) -> None:
    """Without `max_rows`, a long result comes as one table after another."""
    values = result.rows()
    names = values.names
    if names == ["explain_key", "explain_value"]:
        out.writelines(printable(line) + "\n" for _, plan in values.take(BATCH_ROWS) for line in plan.splitlines())
        return
    if max_rows is None:
        out.write(table_text(names, values.take(BATCH_ROWS), max_width))
        for rows in values.batches():
            out.write("\n" + table_text(names, rows, max_width))
        return
    rows = values.take(max_rows + 1)
    out.write(table_text(names, rows[:max_rows], max_width))
    if len(rows) > max_rows:
        out.write(f"Cut off after {max_rows:,} rows. For all of them use --max-rows 0, --format or -o.\n")


def cell_text(value: Any) -> str:
    """A value for people to read: rounded, harmless to a terminal, and with outer spaces made visible."""
    if value is None:
        return "NULL"
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        return f"{value:.6g}" if abs(value) < 1e6 or abs(value) > 1e15 else f"{value:.0f}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(cell_text, value))}]"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{cell_text(key)}: {cell_text(item)}" for key, item in value.items()) + "}"
    text = repr(value)[1:] if isinstance(value, bytes) else str(value)
    return printable(
        text if text == text.strip() and text not in ("", "NULL") else json.dumps(text, ensure_ascii=False)
    )


def table_text(names: Sequence[str], rows: Sequence[Sequence[Any]], max_width: int | None = None) -> str:
    columns = []
    for place, name in enumerate(map(printable, names)):
        cells = [cell_text(row[place]) for row in rows]
        is_number = any(type(row[place]) in (int, float) for row in rows)
        columns.append(Column(name, cells, is_number, max(map(text_width, [name, *cells]))))
    if max_width and len(rows) == 1 and sum(column.width + len(GAP) for column in columns) - len(GAP) > max_width:
        longest = max(text_width(column.name) for column in columns)  # One wide row loses nothing down the page.
        return "".join(f"{column.name:<{longest}}{GAP}{column.cells[0]}\n" for column in columns)
    above, below = fit(columns, max_width) if max_width else ([], [])
    grid = zip(*([pad(text, c) for text in (c.name, "─" * c.width, *c.cells)] for c in columns), strict=True)
    lines = [*above, *(GAP.join(line).rstrip() for line in grid), *below]
    return "\n".join(lines if rows else [*lines, "No rows."]) + "\n"


def fit(columns: list[Column], max_width: int) -> tuple[list[str], list[str]]:
    """Narrow the columns in place, losing as little as possible. Return the lines to print above and below."""

    def excess() -> int:
        return sum(column.width + len(GAP) for column in columns) - len(GAP) - max_width

    above, below = [], []
    constant = [column for column in columns if len(column.cells) > 1 and len(set(column.cells)) == 1]
    if excess() > 0 and 0 < len(constant) < len(columns):
        above = [", ".join(f"{column.name}: {column.cells[0]}" for column in constant)]
        columns[:] = [column for column in columns if column not in constant]
    shortened = False
    while excess() > 0:
        widest = max(columns, key=lambda column: 0 if column.is_number else column.width)
        if widest.is_number or widest.width <= NARROWEST_TEXT:
            break
        widest.width -= max(1, min(excess(), widest.width - NARROWEST_TEXT) // 4)
        shortened = True
    hidden: list[str] = []
    while excess() > 0 and len(columns) > 1:
        hidden.insert(0, columns.pop().name)
    if hidden or shortened:
        below = [f"Cut to fit{', without ' + ', '.join(hidden) if hidden else ''}. For all of it use --format or -o."]
    return above, below


def pad(text: str, column: Column) -> str:
    if text_width(text) > column.width:
        text = text[: column.width]
        while text_width(text) >= column.width:
            text = text[:-1]
        text += "…"
    space = " " * (column.width - text_width(text))
    return space + text if column.is_number else text + space


def text_width(text: str) -> int:
    if text.replace("─", "").isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)
