"""Saving and dropping the user's own queries."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import duckdb

from actdb.errors import UserError, nearest
from actdb.files import read_text
from actdb.index.connection import (
    STORE,
    Confinement,
    Connection,
    Files,
    cursor,
    identifier,
    index_path,
    literal,
    named_files,
    plain_errors,
    plain_message,
)
from actdb.index.objects import USER_TOPIC, with_guarded_limits, with_quoted_parameters
from actdb.index.questions import without_semicolon
from actdb.index.rows import insert_row
from actdb.index.saved_queries import stored_queries
from actdb.index.writing import writing
from actdb.queries.catalog import NAME, Parameter, SavedQuery, built_in_queries, parse, parse_parameter

MAX_CHARACTERS = 1_000_000
TYPES_OF_TEXT = {r"-?\d{1,18}": "BIGINT", r"-?\d*\.\d+": "DOUBLE", "true|false": "BOOLEAN"}


def save_query(
    name: str,
    file_or_sql: str | os.PathLike[str],
    *,
    params: Sequence[str] | Mapping[str, Any] = (),
    description: str | None = None,
    replace: bool = False,
    files: Files = (),
    db: str | os.PathLike[str] | None = None,
) -> SavedQuery:
    """Keep a SELECT in the index as a saved query. Each `$name` in it is a parameter.

    A parameter is required text unless the SQL's header or `params` says otherwise. `params` holds either defaults,
    as in {"k": 10} or ["k=10"], or declarations, as in ["k BIGINT = 10: how many images"]. `files` are any
    of your own that the SQL reads.
    """
    name = name.strip().lower()
    if not NAME.fullmatch(name):
        raise UserError(f"A query's name is made of a to z, digits and _, and starts with no digit. {name!r} is not.")
    query = assemble(parse(name, read_sql(file_or_sql), USER_TOPIC), declared(params), description)
    with writing(index_path(db), confinement=Confinement(named_files(files))) as connection:
        make_room(connection, name, replace)
        check_binds(connection, query)
        insert_row(connection, "queries", {"name": name, "topic": USER_TOPIC, "source": query.source})
    return query


def drop_query(name: str, *, db: str | os.PathLike[str] | None = None) -> SavedQuery:
    """Remove one of your own saved queries, and return it."""
    name = name.strip().lower()
    with writing(index_path(db)) as connection:
        queries = {query.name: query for query in stored_queries(connection)}
        own = [query.name for query in queries.values() if query.topic == USER_TOPIC]
        if name in queries and name not in own:
            raise UserError(f"{name} is built in. Only your own queries can be dropped.")
        if name not in own:
            hint = f"Nearest: {nearest(name, own)}." if own else "You have saved none in this index."
            raise UserError(f"No saved query of yours is called {name!r}. {hint}")
        connection.execute(f"DELETE FROM {STORE}.queries WHERE name = ?", [name])
    return queries[name]


def read_sql(file_or_sql: str | os.PathLike[str]) -> str:
    text = os.fspath(file_or_sql)
    is_name = not isinstance(file_or_sql, str) or re.fullmatch(r"[^\n]*\.sql|\S+", text, re.IGNORECASE)
    if os.path.isfile(os.path.expanduser(text)):  # noqa: PTH111, PTH113  Path raises on a long text.
        text = read_text(Path(text).expanduser(), 4 * MAX_CHARACTERS)
    elif is_name:
        raise UserError(f"There is no file {text}. Give a file of SQL, or a SELECT in quotes.")
    if len(text) > MAX_CHARACTERS:
        raise UserError(f"A saved query has at most {MAX_CHARACTERS:,} characters.")
    if "\0" in text:
        raise UserError("The SQL holds a NUL character.")
    return text


def declared(params: Sequence[str] | Mapping[str, Any]) -> list[Parameter]:
    if isinstance(params, Mapping):
        return [with_default(name, value) for name, value in params.items()]
    parameters = []
    for text in [params] if isinstance(params, str) else params:
        name, equals, value = (part.strip() for part in text.partition("="))
        if equals and NAME.fullmatch(name.lower()):
            kind = next((kind for shape, kind in TYPES_OF_TEXT.items() if re.fullmatch(shape, value)), "VARCHAR")
            parameters.append(with_default(name, Parameter(name, kind, None, "").read(value)))
        else:
            parameters.append(parse_parameter(f"@param {text.strip()}"))
    return parameters


def with_default(name: str, value: Any) -> Parameter:
    """A parameter of its default's type."""
    is_list = isinstance(value, list | tuple)
    items = value if is_list else [value]
    kinds = {bool: "BOOLEAN", int: "BIGINT", float: "DOUBLE"}
    found = {kinds.get(type(item), "VARCHAR") for item in items}
    kind = next((kind for kind in ("VARCHAR", "DOUBLE", "BIGINT", "BOOLEAN") if kind in found), "VARCHAR")
    sql = ", ".join(
        "NULL" if item is None else literal(str(item)) if kind == "VARCHAR" else str(item) for item in items
    )
    return parse_parameter(f"@param {name} {kind}[] = [{sql}]" if is_list else f"@param {name} {kind} = {sql}")


def assemble(written: SavedQuery, given: list[Parameter], description: str | None) -> SavedQuery:
    """The query with a header that says all there is to know of it, as the built-in ones have."""
    with plain_errors():
        statements = duckdb.extract_statements(written.body)
    if [statement.type.name for statement in statements] != ["SELECT"]:
        raise UserError("A saved query is one SELECT, and nothing else. A PIVOT must list its values with IN.")
    for parameters in (written.parameters, given):
        names = [parameter.name for parameter in parameters]
        if twice := [name for name in names if names.count(name) > 1]:
            raise UserError(f"The parameter {twice[0]} is declared twice.")
    body = without_semicolon(written.body).strip()
    used = sorted({name.lower() for name in statements[0].named_parameters}, key=lambda n: body.lower().find(f"${n}"))
    if not all(NAME.fullmatch(name) for name in used):
        raise UserError("Write each parameter as $name, in a to z, digits and _. ? and $1 have no name to be given by.")
    by_name = {parameter.name: parameter for parameter in (*written.parameters, *given)}
    if used and (unused := by_name.keys() - set(used)):
        raise UserError(f"The SQL has no ${min(unused)}, though that parameter is declared.")
    by_name |= {name: Parameter(name, "VARCHAR", None, "") for name in used if name not in by_name}

    header = (written.description if description is None else description).splitlines()
    for parameter in by_name.values():
        default = "" if parameter.default is None else f" = {parameter.default}"
        if len(default.splitlines()) > 1:
            raise UserError(f"The default of {parameter.name} must be one line.")
        header.append(f"@param {parameter.name} {parameter.type}{default}: {parameter.description}".rstrip(": "))
    source = "".join(f"-- {line}".rstrip() + "\n" for line in header) + body + "\n"
    return parse(written.name, source, USER_TOPIC)


def make_room(connection: Connection, name: str, replace: bool) -> None:
    """Other queries, reports and the explorer call built-in names, so none of those is ever given away."""
    is_saved = any(query.topic == USER_TOPIC for query in stored_queries(connection, name))
    if not is_saved and name in {query.name for query in built_in_queries()}:
        raise UserError(f"{name} is a built-in query. Choose another name, such as my_{name}.")
    if connection.execute(
        "FROM information_schema.tables WHERE table_schema = 'main' AND lower(table_name) = ?", [name]
    ).fetchall():
        raise UserError(f"A view or table is called {name}. Choose another name, such as my_{name}.")
    functions = connection.execute(
        """SELECT function_type = 'table_macro' AND NOT internal FROM duckdb_functions()
        WHERE schema_name = 'main' AND lower(function_name) = $1
            AND (NOT internal OR starts_with(function_type, 'table'))
        UNION ALL SELECT false FROM duckdb_keywords() WHERE keyword_name = $1 AND keyword_category = 'reserved'""",
        [name],
    ).fetchall()
    if not all(is_own_macro for (is_own_macro,) in functions):
        raise UserError(f"{name} is already a word or function of SQL here. Choose another name, such as my_{name}.")
    if (is_saved or functions) and not replace:
        raise UserError(
            f"You already have a {'saved query' if is_saved else 'macro'} {name}. Add --replace to lose it."
        )
    # Dropped before the new one is checked, so that it cannot call itself.
    connection.execute(f"DROP MACRO TABLE IF EXISTS main.{identifier(name)}")
    connection.execute(f"DELETE FROM {STORE}.queries WHERE name = ?", [name])


def check_binds(connection: Connection, query: SavedQuery) -> None:
    """DuckDB checks a macro's tables, columns and types as it makes one."""

    def make(on: Connection, body: str, parameters: Sequence[Parameter], prefix: str = "") -> None:
        declarations = ", ".join(f"{identifier(prefix + p.name)} {p.type}" for p in parameters)
        guarded = with_guarded_limits(body)
        on.execute(f"CREATE OR REPLACE TEMP MACRO _actdb_trial({declarations}) AS TABLE FROM (\n{guarded}\n)")

    for parameter in query.parameters:
        if parameter.default is not None:
            try:
                connection.execute(f"SELECT ({parameter.default})::{parameter.type}")
            except duckdb.Error as error:
                cause = plain_message(error).splitlines()[0]
                raise UserError(
                    f"The default of {parameter.name} is no {parameter.type}; text goes in 'quotes'. {cause}"
                ) from None
    quoted = with_quoted_parameters(query.body)
    prefix = "$" if quoted != query.body else ""
    try:
        with cursor(connection) as aside:  # An error would end the transaction.
            make(aside, quoted, query.parameters, prefix)
    except duckdb.BinderException as error:
        if "VARCHAR" in str(error) and (as_text := [p.name for p in query.parameters if p.type == "VARCHAR"]):
            hint = f"A parameter is text unless it is declared, as by --param '{as_text[-1]} DOUBLE'."
            raise UserError(f"{plain_message(error)}\n{hint}") from None
        # That check takes parameters for columns, and so wants them grouped by. A prepared statement does not.
        if not re.search(r'column "\$\w+" must appear', str(error)):
            raise
        connection.execute(f"PREPARE _actdb_trial AS\n{query.body}")
        return
    make(connection, quoted, query.parameters, prefix)  # Here the query being replaced is gone.
    if prefix:
        return
    # The built-in queries name their parameters bare, and so may a copy of one, unless a column goes by that name.
    for parameter in query.parameters:
        try:
            with cursor(connection) as aside:
                make(aside, query.body, [other for other in query.parameters if other != parameter])
        except duckdb.Error:
            continue
        raise UserError(
            f"The parameter {parameter.name} is not used, or has a column's name. "
            f"In the SQL, write it as ${parameter.name}."
        )
