"""A saved query as data: a header of comments that describes it and its parameters, then one SELECT.

    -- What the query answers.
    -- @param unit VARCHAR: a required parameter, and what it means
    -- @param k BIGINT = 40: one with a default, written in SQL
    SELECT ...

Files in `helpers/` are private macros that the others share. Every other folder is a topic.
"""

import json
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from actdb.errors import UserError, nearest

FOLDER = Path(__file__).parent
NAME = re.compile(r"[a-z_][a-z0-9_]*")
PARAMETER = re.compile(
    rf"@param\s+(?P<name>{NAME.pattern})\s+(?P<type>\w+(?:\[\])?)"
    r"\s*(?:=\s*(?P<default>(?:'[^']*'|[^':])+?))?\s*(?::(?P<description>.*))?",
    re.IGNORECASE,
)
TRUTH = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
READERS: dict[str, tuple[Callable[[str], Any], str]] = {
    "VARCHAR": (str, "text"),
    "BIGINT": (int, "a whole number"),
    "DOUBLE": (float, "a number"),
    "BOOLEAN": (lambda text: TRUTH[text.strip().lower()], "true or false"),
}


@dataclass(frozen=True)
class Parameter:
    name: str
    type: str
    default: str | None
    description: str

    @property
    def declaration(self) -> str:
        return f'"{self.name}" {self.type}' + ("" if self.default is None else f" := {self.default}")

    def read(self, value: Any) -> Any:
        """The value as this parameter's type. A list may be text: with commas, or JSON."""
        reader, expected = READERS[self.type.removesuffix("[]")]
        try:
            if value is None:
                return None
            if not self.type.endswith("[]"):
                return reader(str(value))
            if isinstance(value, str):
                is_json = value.lstrip().startswith("[")
                value = json.loads(value) if is_json else [item for item in value.split(",") if item.strip()]
            return [reader(str(item)) for item in (value if hasattr(value, "__iter__") else [value])]
        except ValueError, KeyError:
            if self.type.endswith("[]"):
                expected = f"a list, with commas or as JSON, each item {expected}"
            raise UserError(f"{self.name} must be {expected}, not {value!r}.") from None


@dataclass(frozen=True)
class SavedQuery:
    name: str
    topic: str
    source: str
    description: str
    parameters: tuple[Parameter, ...]
    body: str

    @property
    def signature(self) -> str:
        parameters = (p.name if p.default is None else f"{p.name} := {p.default}" for p in self.parameters)
        return f"{self.name}({', '.join(parameters)})"

    @property
    def summary(self) -> str:
        return self.description.split("\n\n")[0].replace("\n", " ")

    def arguments(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """The given values, checked and typed."""
        known = {parameter.name: parameter for parameter in self.parameters}
        for name in given:
            if name not in known:
                hint = f"Nearest: {nearest(name, known)}." if known else "It takes none."
                raise UserError(f"{self.name} has no parameter {name!r}. {hint}")
        for parameter in self.parameters:
            if parameter.default is None and parameter.name not in given:
                raise UserError(f"{self.name} needs {parameter.name}=...: {parameter.description or parameter.type}")
        return {name: known[name].read(given[name]) for name in known if name in given}

    def call(self, given: Mapping[str, Any]) -> tuple[str, dict[str, Any]]:
        """SQL that calls the macro, and the values to bind to it."""
        values = self.arguments(given)
        arguments = (f'"{p.name}" := ${p.name}::{p.type}' for p in self.parameters if p.name in values)
        return f'FROM "{self.name}"({", ".join(arguments)})', values


def parse(name: str, source: str, topic: str) -> SavedQuery:
    lines = source.strip().split("\n")
    header_length = next((n for n, line in enumerate(lines) if line.strip()[:2] not in ("--", "")), len(lines))
    description, parameters = [], []
    for line in lines[:header_length]:
        text = line.strip().removeprefix("--").strip()
        if text.startswith("@param"):
            parameters.append(parse_parameter(text))
        else:
            description.append(text)
    parameters.sort(key=lambda parameter: parameter.default is not None)  # DuckDB wants the required ones first.
    body = "\n".join(lines[header_length:]).strip().removesuffix(";")
    return SavedQuery(name, topic, source, "\n".join(description).strip(), tuple(parameters), body)


def parse_parameter(text: str) -> Parameter:
    match = PARAMETER.fullmatch(text)
    if not match or match["type"].upper().removesuffix("[]") not in READERS:
        raise UserError(
            f"Cannot read {text!r}. Write: -- @param NAME TYPE = DEFAULT: description. The default and description "
            f"are optional, and TYPE is one of {', '.join(READERS)}, with [] after it for a list."
        )
    description = (match["description"] or "").strip()
    return Parameter(match["name"].lower(), match["type"].upper(), match["default"], description)


def built_in_queries() -> list[SavedQuery]:
    files = sorted(path for path in FOLDER.glob("*/*.sql") if path.parent.name != "helpers")
    return [parse(path.stem, path.read_text(encoding="utf-8"), path.parent.name) for path in files]


def helper_scripts() -> list[str]:
    """In order of file name, so that a script can use the macros of those before it."""
    return [path.read_text(encoding="utf-8") for path in sorted(FOLDER.glob("helpers/*.sql"))]
