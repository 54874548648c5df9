"""What the SQL editor offers: the index's views and saved queries, and examples that suit it."""

from actdb.explorer.panels import Args, Context
from actdb.index.connection import Connection, identifier, records
from actdb.index.saved_queries import stored_queries
from actdb.index.shown_sql import as_sql, call
from actdb.queries.catalog import NAME, SavedQuery

VIEWS = """
SELECT v.view_name AS name, any_value(v.comment) AS description,
    list({name: c.column_name, type: c.data_type, description: c.comment} ORDER BY c.column_index) AS columns
FROM (
    SELECT view_name, comment, database_name, schema_name FROM duckdb_views()
    UNION ALL SELECT table_name, comment, database_name, schema_name FROM duckdb_tables()
) v
JOIN duckdb_columns() c
    ON (c.database_name, c.schema_name, c.table_name) = (v.database_name, v.schema_name, v.view_name)
WHERE v.database_name = current_database() AND v.schema_name = 'main'
GROUP BY v.view_name ORDER BY v.view_name
"""


def reference(connection: Connection, args: Args) -> Context:
    first = records(
        connection, "SELECT scan, layers[1] AS layer, kind FROM scans ORDER BY is_default DESC, is_probe LIMIT 1"
    )
    runs = records(connection, "SELECT run FROM runs WHERE expected_pairs > 0 ORDER BY is_default DESC LIMIT 1")
    layer = first[0]["layer"] if first else "LAYER"
    views = records(connection, VIEWS)
    for view in views:
        view["start"] = f"FROM {view['name'] if NAME.fullmatch(view['name']) else identifier(view['name'])} LIMIT 100"
    examples = [("What the index holds", "FROM scans" if first else "FROM runs")]
    if first:
        examples += unit_examples(first[0]["scan"], layer, first[0]["kind"])
    if runs:
        examples.append(("Names that the model knows", call("known_names", k=50, **runs[0])))
    queries = [(query, starter(query, layer)) for query in stored_queries(connection)]
    return {"views": views, "queries": queries, "examples": examples}


def unit_examples(scan: str, layer: str, kind: str) -> list[tuple[str, str]]:
    noun, view, name = (
        ("passages", "text_activations", "document") if kind == "text" else ("images", "activations", "file_name")
    )
    return [
        (f"A unit's top {noun}", call(f"top_{noun}", f"{layer}:0", k=40, scan=scan)),
        (
            "The layer's most selective units",
            f"{call('describe_units', layer, scan=scan)}\nORDER BY selectivity DESC LIMIT 20",
        ),
        (
            f"{noun.capitalize()} that drive a unit far both ways",
            f"FROM {view}\nWHERE scan = {as_sql(scan)} AND layer = {as_sql(layer)} AND channel = 0\n"
            f"ORDER BY least(max_value, -min_value) DESC, {name} LIMIT 24",
        ),
    ]


def starter(query: SavedQuery, layer: str) -> str:
    """A call with every parameter written out, to edit."""
    known = {"unit": f"{layer}:0", "units": [f"{layer}:0", f"{layer}:1"], "layer": layer}
    blank = {"VARCHAR": "", "BIGINT": 0, "DOUBLE": 0, "BOOLEAN": True}
    values = (
        f"{p.name} := {p.default}" if p.default else as_sql(known.get(p.name, blank.get(p.type, [])))
        for p in query.parameters
    )
    return f"FROM {query.name}({', '.join(values)})"
