"""Turning what a user asked, a saved query's name or any SQL, into a result that has yet to be fetched."""

import json
import re
import warnings
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import duckdb

from actdb.errors import UserError, nearest
from actdb.index.connection import Connection
from actdb.index.saved_queries import stored_queries
from actdb.queries.catalog import NAME, SavedQuery, built_in_queries

BATCH_ROWS = 10_000
WORD = re.compile(rb"\w+")

# The connection stops changes to the index, and reaches no file but those that the user named. These could change one.
WRITES_ELSEWHERE = {"ATTACH", "COPY", "COPY_DATABASE", "DETACH", "EXPORT", "LOAD"}
HOLDS_ANOTHER = {"EXPLAIN", "PREPARE"}


@dataclass(frozen=True)
class Result:
    """One SELECT and its values. DuckDB's own relations are bound again at every step, which is most of their time."""

    connection: Connection
    sql: str
    values: dict[str, Any]

    def run(self) -> Connection:
        return self.connection.execute(self.sql, self.values or None)

    def rows(self) -> Rows:
        return Rows(self.run())

    def arrow(self) -> Any:
        cursor = self.run()
        # DuckDB warns of a copy, which costs less than binding a saved query twice, as its advice would.
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            return cursor.to_arrow_table()

    def select(self, expressions: str, suffix: str = "") -> Result:
        return Result(self.connection, f"SELECT {expressions} FROM (\n{self.sql}\n) _result {suffix}", self.values)

    def columns(self) -> list[tuple[str, str]]:
        """Each column's name and type, without running the query."""
        described = self.connection.execute(f"DESCRIBE {self.select('*').sql}", self.values or None)
        return [(name, type_name) for name, type_name, *_ in described.fetchall()]


class Rows:
    """A result as it is fetched. Other packages get this, and never DuckDB's cursor."""

    def __init__(self, cursor: Connection) -> None:
        self.names: list[str] = [column[0] for column in cursor.description]
        self.take: Callable[[int], list[tuple[Any, ...]]] = cursor.fetchmany

    def batches(self) -> Iterator[list[tuple[Any, ...]]]:
        while rows := self.take(BATCH_ROWS):
            yield rows


def ask(connection: Connection, name_or_sql: str, params: Mapping[str, Any] | None = None) -> Result:
    if not isinstance(name_or_sql, str):
        raise UserError(f"Give a saved query's name or SQL, not a {type(name_or_sql).__name__}.")
    name = name_or_sql.strip().lower()
    if NAME.fullmatch(name):
        return Result(connection, *find_query(connection, name).call(params or {}))
    statements = connection.extract_statements(name_or_sql)
    check_statements(statements, params or {})
    for statement in statements[:-1]:
        connection.execute(statement)
    last = statements[-1]
    if last.type.name == "SELECT":
        return Result(connection, without_semicolon(last.query), dict(params or {}))
    # EXPLAIN, PRAGMA and the like cannot be subqueries.
    answer = connection.sql(last.query, params=params or None)
    if answer is None:
        raise UserError("That SQL returns no table. End it with a SELECT.")
    connection.register("_actdb_answer", answer.to_arrow_table())
    return Result(connection, "FROM _actdb_answer", {})


def without_semicolon(statement: str) -> str:
    """Only the tokenizer can tell the closing semicolon from one in a string or a comment."""
    text = statement.encode()
    ends = [start for start, _ in duckdb.tokenize(statement) if text[start : start + 1] == b";"]
    return text[: ends[0]].decode() if ends else statement


def find_query(connection: Connection, name: str) -> SavedQuery:
    if found := stored_queries(connection, name):
        return found[0]
    if connection.execute("FROM information_schema.tables WHERE lower(table_name) = ?", [name]).fetchall():
        raise UserError(f"{name} is a view or table, not a saved query. Ask for its rows with SQL: 'FROM {name}'")
    if connection.execute("FROM duckdb_functions() WHERE function_name = ? AND NOT internal", [name]).fetchall():
        raise UserError(f"{name} is a macro of your own, not a saved query. Call it with SQL: 'FROM {name}(...)'")
    if name in {query.name for query in built_in_queries()}:
        raise UserError(f"This index is older than the saved query {name}. Run `actdb upgrade` to add it.")
    choices = nearest(name, (query.name for query in stored_queries(connection)))
    raise UserError(f"No saved query is called {name!r}. Nearest: {choices}. `actdb queries list` shows them all.")


def keywords(sql: str) -> set[str]:
    text = sql.encode()
    starts = (start for start, kind in duckdb.tokenize(sql) if kind == duckdb.token_type.keyword)
    return {word[0].decode().upper() for start in starts if (word := WORD.match(text, start))}


def check_statements(statements: list[Any], params: Mapping[str, Any]) -> None:
    if not statements:
        raise UserError("Give a saved query's name or some SQL.")
    for statement in statements:
        if statement.type.name in ("INSERT", "UPDATE", "DELETE"):
            raise UserError(f"Queries are read-only, so {statement.type.name} is refused.")
        kinds = keywords(statement.query) if statement.type.name in HOLDS_ANOTHER else {statement.type.name}
        if refused := kinds & WRITES_ELSEWHERE:
            raise UserError(f"Queries only read, so {min(refused)} is refused. To write a result, use -o FILE.")
    wanted = {name.lower() for name in statements[-1].named_parameters}
    given = {name.lower() for name in params}
    if wanted - given:
        raise UserError(f"The SQL needs a value for ${min(wanted - given)}. Give it as {min(wanted - given)}=VALUE.")
    if given - wanted:
        raise UserError(f"The SQL has no ${min(given - wanted)} to take that value.")


def typed_pairs(name_or_sql: str, pairs: list[str]) -> dict[str, Any]:
    """Parameters typed as name=value. SQL declares no types, so there a JSON list is a list and the rest is text."""
    params: dict[str, Any] = {}
    for pair in pairs:
        name, equals, value = pair.partition("=")
        if not equals or not name:
            raise UserError(f"Write parameters as name=value, not {pair!r}.")
        if name in params:
            raise UserError(f"{name} is given twice. Write a list with commas: {name}=a,b")
        params[name] = value
        if value.startswith("[") and not NAME.fullmatch(name_or_sql.strip().lower()):
            try:
                params[name] = json.loads(value)
            except ValueError:
                continue
    return params
