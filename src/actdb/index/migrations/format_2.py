"""From format 1 to format 2."""

from pathlib import Path

from actdb.index.connection import STORE, Connection, identifier, records

RENAMED = {"activations": "peaks", "attributed_images": "attributed_inputs", "image_labels": "input_labels"}
# Summaries whose columns have changed, and the schema's scripts that make them or new tables.
REMADE = ("checklists", "object_cells", "category_pools", "pool_checklists", "unit_profiles")
NEW_SCRIPTS = ("explanations.sql", "inputs.sql", "names.sql", "regions.sql", "text.sql", "units.sql")


def format_2(connection: Connection) -> None:
    drop_helpers(connection)
    for table in REMADE:
        connection.execute(f"DROP TABLE {STORE}.{table}")
    keyed = f"FROM duckdb_columns() WHERE schema_name = '{STORE}' AND column_name = 'image_key'"
    for row in records(connection, keyed):
        connection.execute(f"ALTER TABLE {STORE}.{identifier(row['table_name'])} RENAME image_key TO input_key")
    for old, new in RENAMED.items():
        connection.execute(f"ALTER TABLE {STORE}.{old} RENAME TO {new}")
    for script in NEW_SCRIPTS:
        connection.execute((Path(__file__).parents[1] / "schema" / script).read_text(encoding="utf-8"))
    add_columns(connection)
    cells_to_positions(connection)
    connection.execute(FILL)


def drop_helpers(connection: Connection) -> None:
    """They read the old tables, and not all of them have a successor to replace them."""
    helpers = f"""
        SELECT 'VIEW', view_name FROM duckdb_views() WHERE schema_name = '{STORE}'
        UNION SELECT if(function_type = 'macro', 'MACRO', 'MACRO TABLE'), function_name
        FROM duckdb_functions() WHERE schema_name = '{STORE}'"""
    for kind, name in connection.execute(helpers).fetchall():
        connection.execute(f"DROP {kind} {STORE}.{identifier(name)}")


def add_columns(connection: Connection) -> None:
    required = {
        ("about", "has_remains"): "BOOLEAN DEFAULT false",
        ("attributed_inputs", "is_max"): "BOOLEAN DEFAULT true",
        ("datasets", "keeps_previews"): "BOOLEAN DEFAULT true",
        ("datasets", "kind"): "VARCHAR DEFAULT 'images'",
        ("layers", "storage"): "VARCHAR DEFAULT 'peaks'",
    }
    optional = {
        ("datasets", "white"): "DOUBLE",
        ("defaults", "chosen"): "INTEGER DEFAULT 0",
        ("images", "former_name"): "VARCHAR",
        ("layers", "feeds_relu"): "BOOLEAN",
        ("layers", "variance_explained"): "FLOAT",
        ("runs", "expected_pairs"): "BIGINT",
    }
    for (table, column), declaration in (required | optional).items():
        connection.execute(f"ALTER TABLE {STORE}.{table} ADD COLUMN {column} {declaration}")
    for table, column in required:
        connection.execute(f"ALTER TABLE {STORE}.{table} ALTER COLUMN {column} SET NOT NULL")


def cells_to_positions(connection: Connection) -> None:
    """In place, which leaves the other columns of the largest table where they are."""
    layers = connection.execute(f"SELECT layer_id, grid_cols FROM {STORE}.layers").fetchall()
    widths = "".join(f" WHEN {layer_id:d} THEN {cols:d}" for layer_id, cols in layers)
    for pole in ("max", "min"):
        position = f"{pole}_row::INTEGER * CASE layer_id WHEN 0 THEN 0{widths} END + {pole}_col"
        connection.execute(
            f"""ALTER TABLE {STORE}.peaks ALTER {pole}_row TYPE INTEGER USING {position};
            ALTER TABLE {STORE}.peaks DROP COLUMN {pole}_col;
            ALTER TABLE {STORE}.peaks RENAME {pole}_row TO {pole}_position"""
        )


FILL = f"""
INSERT INTO {STORE}.inputs
SELECT input_key, dataset_id, file_name, sha256, is_current FROM {STORE}.images ORDER BY input_key;
ALTER TABLE {STORE}.images DROP COLUMN dataset_id;
ALTER TABLE {STORE}.images DROP COLUMN file_name;
ALTER TABLE {STORE}.images DROP COLUMN sha256;
ALTER TABLE {STORE}.images DROP COLUMN is_current;

INSERT INTO {STORE}.layer_inputs
SELECT layer_id, input_key, grid_rows * grid_cols
FROM {STORE}.peaks JOIN {STORE}.layers USING (layer_id) WHERE channel = 0 ORDER BY ALL;

ALTER TABLE {STORE}.attributions ALTER source_channel TYPE INTEGER;
INSERT INTO {STORE}.attributed_inputs SELECT layer_id, channel, input_key, false FROM {STORE}.attributed_inputs;

CREATE TABLE {STORE}.unlabelled_inputs (dataset_id INTEGER NOT NULL, input_key INTEGER NOT NULL);
CREATE TABLE {STORE}.models (model_fingerprint VARCHAR NOT NULL, files_fingerprint VARCHAR NOT NULL, response JSON);
INSERT INTO {STORE}.models
SELECT model_fingerprint, model_fingerprint, NULL
FROM (SELECT model_fingerprint FROM {STORE}.scans UNION SELECT model_fingerprint FROM {STORE}.notes) ORDER BY ALL;

-- A picture with no preview was scanned with --no-previews.
UPDATE {STORE}.datasets SET keeps_previews = false
WHERE dataset_id IN (SELECT dataset_id FROM {STORE}.inputs ANTI JOIN {STORE}.previews USING (input_key));

-- Of other models this is learnt when they are next run.
UPDATE {STORE}.layers SET feeds_relu = regexp_matches(name, '^(conv2d|mixed)')
WHERE scan_id IN (SELECT scan_id FROM {STORE}.scans WHERE is_inception5h IS NOT NULL)
"""
