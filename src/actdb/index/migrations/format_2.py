"""From format 1 to format 2."""

from pathlib import Path

from actdb.index.connection import STORE, Connection


def format_2(connection: Connection) -> None:
    def add_flag(table: str, column: str, default: bool) -> None:
        connection.execute(f"ALTER TABLE {STORE}.{table} ADD COLUMN {column} BOOLEAN DEFAULT {default}")
        connection.execute(f"ALTER TABLE {STORE}.{table} ALTER COLUMN {column} SET NOT NULL")

    for script in ("layers.sql", "names.sql"):
        connection.execute((Path(__file__).parents[1] / "schema" / script).read_text(encoding="utf-8"))
    add_flag("about", "has_remains", False)
    add_flag("datasets", "keeps_previews", True)
    add_flag("unit_profiles", "has_low_pole", True)
    connection.execute(
        f"""
        ALTER TABLE {STORE}.unit_profiles ADD COLUMN floor_value FLOAT;
        ALTER TABLE {STORE}.datasets ADD COLUMN white DOUBLE;
        ALTER TABLE {STORE}.layers ADD COLUMN feeds_relu BOOLEAN;
        ALTER TABLE {STORE}.images ADD COLUMN former_name VARCHAR;
        ALTER TABLE {STORE}.runs ADD COLUMN expected_pairs BIGINT;
        DROP TABLE {STORE}.checklists;
        CREATE TABLE {STORE}.unlabelled_images (dataset_id INTEGER NOT NULL, image_key INTEGER NOT NULL);
        ALTER TABLE {STORE}.defaults ADD COLUMN chosen INTEGER DEFAULT 0;

        INSERT INTO {STORE}.layer_images
        SELECT layer_id, image_key FROM {STORE}.activations WHERE channel = 0 ORDER BY ALL;

        CREATE TABLE {STORE}.models (
            model_fingerprint VARCHAR NOT NULL, files_fingerprint VARCHAR NOT NULL, response JSON
        );
        INSERT INTO {STORE}.models
        SELECT model_fingerprint, model_fingerprint, NULL
        FROM (SELECT model_fingerprint FROM {STORE}.scans UNION SELECT model_fingerprint FROM {STORE}.notes)
        ORDER BY ALL;

        -- A picture with no preview was scanned with --no-previews.
        UPDATE {STORE}.datasets SET keeps_previews = false WHERE dataset_id IN (
            SELECT dataset_id FROM {STORE}.images WHERE image_key NOT IN (SELECT image_key FROM {STORE}.previews)
        );

        -- Of other models this is learnt when they are next run.
        UPDATE {STORE}.layers SET feeds_relu = regexp_matches(name, '^(conv2d|mixed)')
        WHERE scan_id IN (SELECT scan_id FROM {STORE}.scans WHERE is_inception5h IS NOT NULL)
        """
    )
