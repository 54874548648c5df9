"""A result as CSV, JSON or Parquet. DuckDB spells each row, so a long result streams at its speed."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from actdb.index.connection import identifier, literal
from actdb.index.questions import Result

SUFFIXES = {
    ".csv": "csv",
    ".json": "json",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".parquet": "parquet",
    ".txt": "table",
}
NUMBER_TYPE = re.compile(r"U?(TINYINT|SMALLINT|INTEGER|BIGINT|HUGEINT)|FLOAT|DOUBLE|BIGNUM|DECIMAL\(\d+,\d+\)")
FORMULA_START = literal(r"^(\s*[=+\-@＝＋－＠]|[\t\r])")


def write_csv(result: Result, out: IO[str]) -> int:
    """Return how many cells got a leading apostrophe, so that a spreadsheet shows them and does not run them."""
    columns = result.columns()
    names = csv_line([literal(name) for name, _ in columns], [False] * len(columns))
    texts = [f"#{place}::VARCHAR" for place in range(1, len(columns) + 1)]
    numeric = [bool(NUMBER_TYPE.fullmatch(type_name)) for _, type_name in columns]
    header, guarded = result.connection.execute(f"SELECT {names}").fetchall()[0]
    lines = result.select(csv_line(texts, numeric)).rows()
    out.write(header)
    for rows in lines.batches():
        out.write("".join([line for line, _ in rows]))
        guarded += sum([count for _, count in rows])
    return int(guarded)


def csv_line(texts: list[str], numeric: list[bool]) -> str:
    """SQL for a line of CSV, and for the number of guarded cells in it."""
    cells, guards = [], ["0"]
    for text, is_number in zip(texts, numeric, strict=True):
        if is_number:
            cells.append(text)
            continue
        is_formula = f"regexp_matches({text}, {FORMULA_START})"
        guards.append(f"coalesce({is_formula}::INTEGER, 0)")
        safe = f"CASE WHEN {is_formula} THEN '''' || {text} ELSE {text} END"
        # Some spreadsheets split at semicolons and tabs too, and trim what is not quoted.
        needs_quotes = f"""regexp_matches({text}, '[",;\\t\\r\\n]|^ | $|^$')"""
        cells.append(f"""CASE WHEN {needs_quotes} THEN '"' || replace({safe}, '"', '""') || '"' ELSE {safe} END""")
    line = ", ',', ".join(cells)
    return f"concat({line}, chr(10)), {' + '.join(guards)}"


def json_lines(result: Result) -> Iterator[list[str]]:
    for rows in result.select("to_json(_result)").rows().batches():
        yield [strict_json(line) if "NaN" in line or "Infinity" in line else line for (line,) in rows]


def strict_json(line: str) -> str:
    """JSON has no NaN or infinity, so they become strings. Strings are matched first, which leaves them alone."""
    return re.sub(r'("(?:[^"\\]|\\.)*")|(NaN|-?Infinity)', lambda match: match[1] or f'"{match[2]}"', line)


def write_json(result: Result, out: IO[str]) -> None:
    opening = "["
    for lines in json_lines(result):
        out.write(opening + ",\n ".join(lines))
        opening = ",\n "
    out.write("[]\n" if opening == "[" else "]\n")


def write_jsonl(result: Result, out: IO[str]) -> None:
    for lines in json_lines(result):
        out.write("\n".join(lines) + "\n")


def write_parquet(result: Result, path: Path) -> None:
    # DuckDB would round 128-bit integers, such as its sums, to doubles. See test_parquet_rounds_huge_integers.
    exact = result.select(
        ", ".join(
            f"#{place}{'::DECIMAL(38, 0)' if type_name.endswith('HUGEINT') else ''} AS {identifier(name)}"
            for place, (name, type_name) in enumerate(result.columns(), 1)
        )
    )
    copy = f"COPY ({exact.sql}) TO {literal(str(path.resolve()))} (FORMAT parquet, COMPRESSION zstd)"
    result.connection.execute(copy, result.values or None)
