"""The views and macros that users see, kept up to date at every write without touching the users' own."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from uuid import uuid4

import duckdb

from actdb.files import fingerprint
from actdb.index.connection import STORE, Connection, identifier, literal
from actdb.index.resolver import refresh_spellings
from actdb.index.saved_queries import stored_queries
from actdb.messages import say
from actdb.queries.catalog import Parameter, SavedQuery, built_in_queries, helper_scripts, parse

FOLDER = Path(__file__).parent
USER_TOPIC = "yours"
DOCUMENTED_COLUMN = re.compile(r"(\w+)\"?,?  +-- (.+)$", re.MULTILINE)
BARE_LIMIT = re.compile(rb'\b((?:LIMIT|OFFSET)\b[\s(]*)("\$\w+"|\w++)(?!\s*[(.])', re.IGNORECASE)
LIMIT_TOKENS = (duckdb.token_type.keyword, duckdb.token_type.identifier)

# Macros resolve names in the caller's database. Where that is no index at all, DuckDB's complaint that this macro
# does not exist is the only message that can be shown, so its name is the advice.
ADVICE = "USE the attached index before calling its saved queries"
OWN_INDEX_CHECK = f"{STORE}.{identifier(ADVICE)}"
INNER_PREFIX = "yours: "


@dataclass(frozen=True)
class View:
    """A file in views/: comments that describe the view, then a SELECT with a comment after each column."""

    name: str
    description: str
    columns: dict[str, str]
    body: str


def built_in_views() -> list[View]:
    views = (parse(path.stem, path.read_text(encoding="utf-8"), "") for path in sorted(FOLDER.glob("views/*.sql")))
    return [View(v.name, v.description, dict(DOCUMENTED_COLUMN.findall(v.body)), v.body) for v in views]


def private_views() -> str:
    return (FOLDER / "private_views.sql").read_text(encoding="utf-8")


def helpers_row() -> tuple[str, str, str]:
    """The row of the table `installed` that says which private macros a file has."""
    return "HELPERS", fingerprint([private_views(), *helper_scripts()]), ""


@cache
def definitions_fingerprint() -> str:
    """Changes whenever any SQL that actdb keeps in an index does."""
    return fingerprint([path.read_text(encoding="utf-8") for path in sorted(FOLDER.parent.rglob("*.sql"))])


def has_helpers(connection: Connection) -> bool:
    return helpers_row() in connection.execute(f"FROM {STORE}.installed").fetchall()


def install_helpers(connection: Connection) -> None:
    """The private views and macros. DuckDB wants whatever each one names to exist already.

    This forgets what was made before, so the views and constants are then all made afresh too.
    """
    connection.execute(f"DELETE FROM {STORE}.installed WHERE kind = 'MADE'")
    connection.execute(private_views())
    install_constants(connection)
    for script in helper_scripts():
        connection.execute(with_guarded_limits(script))


def is_made(connection: Connection, made: dict[str, str], name: str, definition: object) -> bool:
    """Whether the last write made this from the same definition. If not, it is recorded as made by this one."""
    if made.get(name) == (digest := fingerprint(definition)):
        return True
    connection.execute(f"DELETE FROM {STORE}.installed WHERE kind = 'MADE' AND name = ?", [name])
    connection.execute(f"INSERT INTO {STORE}.installed VALUES ('MADE', ?, ?)", [name, digest])
    return False


def made_before(connection: Connection) -> dict[str, str]:
    return dict(connection.execute(f"SELECT name, comment FROM {STORE}.installed WHERE kind = 'MADE'").fetchall())


def install_constants(connection: Connection) -> None:
    """Freeze each query's one value as a macro. Saved queries check names against these before they read any table."""
    refresh_spellings(connection)
    made = made_before(connection)
    for path in sorted(FOLDER.glob("constants/*.sql")):
        sql = path.read_text(encoding="utf-8")
        described = f"SELECT to_json(value), typeof(value) FROM (SELECT (\n{sql}\n)) result(value)"
        [(value, type_name)] = connection.execute(described).fetchall()
        macro = f"CREATE OR REPLACE MACRO {STORE}.{path.stem}() AS {literal(value or 'null')}::JSON::{type_name}"
        if not is_made(connection, made, path.stem, macro):
            connection.execute(macro)


def install_objects(connection: Connection) -> None:
    views = built_in_views()
    are_current = is_made(connection, made_before(connection), "views", list(map(vars, views)))
    taken, kept_views = remove_installed(connection, keep_views=are_current)
    install_constants(connection)

    installed = [helpers_row()]
    for view in views:
        if ("VIEW", view.name) in taken:
            say(f"Your own {view.name} stays, in place of the built-in view of that name.")
            continue
        if view.name not in kept_views:
            install_view(connection, view)
        installed.append(("VIEW", view.name, view.description))

    connection.execute(f"DELETE FROM {STORE}.queries WHERE topic <> ?", [USER_TOPIC])
    # A new id at every write, because a copy of an index that has since changed is another index.
    index_id = uuid4().hex
    # DuckDB binds a new macro's body, which is slow, and fails if a user's query reads a table that they have dropped
    # or a query not yet made. It gives up quietly at a table that a parameter names, so for now the check is one.
    # See test_a_new_macro_is_bound_up_to_a_table_that_a_parameter_names.
    connection.execute(f"CREATE OR REPLACE MACRO {OWN_INDEX_CHECK}(id, parameter) AS TABLE FROM query_table(parameter)")
    kept = []
    for query in stored_queries(connection) + built_in_queries():
        if ("MACRO TABLE", query.name) in taken:
            say(f"Your own {query.name} stays, in place of the saved query of that name.")
            continue
        taken.add(("MACRO TABLE", query.name))
        installed.append(("MACRO TABLE", query.name, install_query(connection, query, index_id)))
        if query.topic != USER_TOPIC:
            kept.append((query.name, query.topic, query.source))
    # The optimiser may drop an error() elsewhere, but always evaluates a table function's argument.
    connection.execute(
        f"CREATE OR REPLACE MACRO {OWN_INDEX_CHECK}(id, parameter) AS TABLE "
        f"FROM range(CASE WHEN id = '{index_id}' THEN 1 "
        "ELSE error('This saved query belongs to an attached index. USE that index first, then call it.') END)"
    )
    for table, rows in (("installed", installed), ("queries", kept)):
        columns = [list(column) for column in zip(*rows, strict=True)]
        connection.execute(f"INSERT INTO {STORE}.{table} SELECT unnest(?), unnest(?), unnest(?)", columns)


def remove_installed(connection: Connection, keep_views: bool) -> tuple[set[tuple[str, str]], set[str]]:
    """Drop what the last write installed. Returns the kind and name of each of the user's objects, and our kept views.

    Replacing an object erases its comment, so one that still has the comment we gave it is still ours. So is a macro
    whose comment alone was changed, which would stop working if it kept the last write's id.
    """
    present = connection.execute(
        f"""
        SELECT kind, schema_name, lower(o.name), schema_name <> 'main' OR coalesce(
            o.comment = i.comment
            OR (i.name IS NOT NULL AND o.comment IS NOT NULL AND contains(lower(definition), $advice)),
            false
        )
        FROM (
            SELECT 'VIEW', view_name, comment, NULL, database_name, schema_name FROM duckdb_views()
            UNION ALL SELECT 'VIEW', table_name, NULL, NULL, database_name, schema_name FROM duckdb_tables()
            UNION ALL
            SELECT DISTINCT 'MACRO TABLE', function_name, comment, macro_definition, database_name, schema_name
            FROM duckdb_functions() WHERE function_type = 'table_macro'
        ) o(kind, name, comment, definition, database_name, schema_name)
        LEFT JOIN {STORE}.installed i USING (kind, name)
        WHERE database_name = current_database()
            AND (schema_name = 'main' OR (schema_name = '{STORE}' AND starts_with(o.name, $inner)))
        """,
        {"advice": ADVICE.lower(), "inner": INNER_PREFIX},
    ).fetchall()
    kept = {name for kind, _, name, ours in present if ours and kind == "VIEW" and keep_views}
    drops = [
        f"DROP {kind} {schema}.{identifier(name)}"
        for kind, schema, name, ours in present
        if ours and not (kind == "VIEW" and name in kept)
    ]
    connection.execute("; ".join([*drops, f"DELETE FROM {STORE}.installed WHERE kind <> 'MADE'"]))
    return {(kind, name) for kind, _, name, ours in present if not ours}, kept


def install_view(connection: Connection, view: View) -> None:
    connection.execute(
        f"CREATE VIEW main.{view.name} AS\n{view.body}\n;"
        f"COMMENT ON VIEW main.{view.name} IS {literal(view.description)};"
        + "".join(
            f"COMMENT ON COLUMN main.{view.name}.{identifier(column)} IS {literal(description)};"
            for column, description in view.columns.items()
        )
    )


def install_query(connection: Connection, query: SavedQuery, index_id: str) -> str:
    """Create the macro and return its comment."""

    def create(name: str, parameters: Sequence[Parameter], body: str) -> None:
        parameters = parameters or [Parameter("_unused", "VARCHAR", "NULL", "")]  # The check needs one to be given.
        connection.execute(
            f"CREATE MACRO {name}({', '.join(p.declaration for p in parameters)}) AS TABLE SELECT answer.* "
            f"FROM {OWN_INDEX_CHECK}('{index_id}', {identifier(parameters[0].name)}) own_index(_one), "
            f"(\n{with_guarded_limits(body)}\n) answer"
        )

    body = query.body
    if query.topic == USER_TOPIC and (inner_body := with_quoted_parameters(body)) != body:
        inner = f"{STORE}.{identifier(INNER_PREFIX + query.name)}"
        create(inner, [Parameter(f"${p.name}", p.type, None, "") for p in query.parameters], inner_body)
        body = f"FROM {inner}({', '.join(identifier(p.name) for p in query.parameters)})"
    name = f"main.{identifier(query.name)}"
    create(name, query.parameters, body)
    comment = "\n".join([query.description, *(f"{p.name}: {p.description}" for p in query.parameters)]) or query.name
    connection.execute(f"COMMENT ON MACRO TABLE {name} IS {literal(comment)}")
    return comment


def with_quoted_parameters(sql: str) -> str:
    """Each $name as "$name", for a private macro with parameters so called.

    A macro's parameter hides a column of the same name, which would make `WHERE layer = $layer` always true.
    """
    starts = {start for start, kind in duckdb.tokenize(sql) if kind == duckdb.token_type.operator}
    return re.sub(
        rb"\$\w+", lambda found: b'"%s"' % found[0].lower() if found.start() in starts else found[0], sql.encode()
    ).decode()


def with_guarded_limits(sql: str) -> str:
    """Each `LIMIT k` as an expression of the same value.

    As DuckDB 2.0.1 makes a macro, it takes a bare parameter there for a column, and fails with an internal error.
    See test_a_query_of_one_column_can_take_its_limit_from_a_parameter.
    """
    kinds = dict(duckdb.tokenize(sql))

    def guarded(found: re.Match[bytes]) -> bytes:
        is_code = (kinds.get(found.start(1)), kinds.get(found.start(2))) == LIMIT_TOKENS
        return b"%scoalesce(%s, NULL)" % found.groups() if is_code else found[0]

    return BARE_LIMIT.sub(guarded, sql.encode()).decode()
