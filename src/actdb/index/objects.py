"""The views and macros that users see, made afresh at every write without touching the users' own."""

import re
from dataclasses import dataclass
from pathlib import Path
from uuid import uuid4

from actdb.index.connection import STORE, Connection, identifier, literal, scalar
from actdb.messages import say
from actdb.queries.catalog import SavedQuery, built_in_queries, helper_scripts, parse

FOLDER = Path(__file__).parent
USER_TOPIC = "yours"
DOCUMENTED_COLUMN = re.compile(r"(\w+)\"?,?  +-- (.+)$", re.MULTILINE)

# Macros resolve names in the caller's database. Where that is no index at all, DuckDB's complaint that this macro
# does not exist is the only message that can be shown, so its name is the advice.
OWN_INDEX_CHECK = f'{STORE}."USE the attached index before calling its saved queries"'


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


def stored_queries(connection: Connection, name: str | None = None) -> list[SavedQuery]:
    rows = connection.execute(
        f"SELECT name, source, topic FROM {STORE}.queries WHERE coalesce(name = ?, true) ORDER BY topic, name", [name]
    )
    return [parse(*row) for row in rows.fetchall()]


def install_objects(connection: Connection) -> None:
    # A new id at every write, because a copy of an index that has since changed is another index.
    index_id = uuid4().hex
    taken = remove_installed(connection)
    connection.execute(
        f"CREATE OR REPLACE MACRO {OWN_INDEX_CHECK}(id) AS CASE WHEN id = '{index_id}' THEN 1 ELSE "
        "error('This saved query belongs to an attached index. USE that index first, then call it.') END"
    )
    for path in sorted(FOLDER.glob("constants/*.sql")):
        install_constant(connection, path.stem, path.read_text(encoding="utf-8"))
    for script in helper_scripts():
        connection.execute(script)

    installed = []
    for view in built_in_views():
        if ("VIEW", view.name) in taken:
            say(f"Your own {view.name} stays, in place of the built-in view of that name.")
        else:
            install_view(connection, view)
            installed.append(("VIEW", view.name, view.description))

    connection.execute(f"DELETE FROM {STORE}.queries WHERE topic <> ?", [USER_TOPIC])
    kept = []
    for query in stored_queries(connection) + built_in_queries():
        if ("MACRO TABLE", query.name) in taken:
            say(f"Your own {query.name} stays, in place of the saved query of that name.")
            continue
        taken.add(("MACRO TABLE", query.name))
        installed.append(("MACRO TABLE", query.name, install_query(connection, query, index_id)))
        if query.topic != USER_TOPIC:
            kept.append((query.name, query.topic, query.source))
    for table, rows in (("installed", installed), ("queries", kept)):
        columns = [list(column) for column in zip(*rows, strict=True)]
        connection.execute(f"INSERT INTO {STORE}.{table} SELECT unnest(?), unnest(?), unnest(?)", columns)


def remove_installed(connection: Connection) -> set[tuple[str, str]]:
    """Drop what the last write installed, and return the kind and name of each object that is the user's.

    Replacing an object erases its comment, so one that still has the comment we gave it is still ours.
    """
    present = connection.execute(
        f"""
        SELECT kind, lower(o.name), i.name IS NOT NULL FROM (
            SELECT 'VIEW', view_name, comment, database_name, schema_name FROM duckdb_views()
            UNION ALL SELECT 'VIEW', table_name, NULL, database_name, schema_name FROM duckdb_tables()
            UNION ALL SELECT 'MACRO TABLE', function_name, comment, database_name, schema_name FROM duckdb_functions()
        ) o(kind, name, comment, database_name, schema_name)
        LEFT JOIN {STORE}.installed i USING (kind, name, comment)
        WHERE database_name = current_database() AND schema_name = 'main'
        """
    ).fetchall()
    drops = [f"DROP {kind} main.{identifier(name)}" for kind, name, ours in present if ours]
    connection.execute("; ".join([*drops, f"DELETE FROM {STORE}.installed"]))
    return {(kind, name) for kind, name, ours in present if not ours}


def install_constant(connection: Connection, name: str, sql: str) -> None:
    """Freeze a query's one value as a macro. Saved queries check names against these before they read any table."""
    type_name = connection.sql(sql).types[0]
    value = scalar(connection, f"SELECT to_json(value) FROM (\n{sql}\n) result(value)") or "null"
    connection.execute(f"CREATE OR REPLACE MACRO {STORE}.{name}() AS {literal(value)}::JSON::{type_name}")


def install_view(connection: Connection, view: View) -> None:
    connection.execute(
        f"CREATE VIEW main.{view.name} AS\n{view.body}\n; COMMENT ON VIEW main.{view.name} IS {literal(view.description)};"
        + "".join(
            f"COMMENT ON COLUMN main.{view.name}.{identifier(column)} IS {literal(description)};"
            for column, description in view.columns.items()
        )
    )


def install_query(connection: Connection, query: SavedQuery, index_id: str) -> str:
    """Create the macro and return its comment."""
    name = f"main.{identifier(query.name)}"
    comment = "\n".join([query.description, *(f"{p.name}: {p.description}" for p in query.parameters)]) or query.name
    # The optimiser may drop an error() elsewhere, but always evaluates a table function's argument.
    connection.execute(
        f"CREATE MACRO {name}({', '.join(p.declaration for p in query.parameters)}) AS TABLE "
        f"SELECT answer.* FROM range({OWN_INDEX_CHECK}('{index_id}')) own_index(_one), (\n{query.body}\n) answer;"
        f"COMMENT ON MACRO TABLE {name} IS {literal(comment)}"
    )
    return comment
