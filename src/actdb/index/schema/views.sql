-- Private views that constants, summaries and saved queries share.

CREATE VIEW _actdb_store.layer_details AS
SELECT l.* RENAME (name AS layer), s.name AS scan, s.dataset_id, s.model_fingerprint, s.input_width, s.input_height
FROM _actdb_store.layers l JOIN _actdb_store.scans s USING (scan_id);

CREATE VIEW _actdb_store.layer_spellings AS
SELECT
    l.scan, l.layer_id, l.dataset_id, l.channels, d.is_probe,
    l.scan IN (SELECT name FROM _actdb_store.defaults WHERE kind = 'scan') AS is_default,
    unnest(list_distinct([lower(l.layer), regexp_replace(lower(l.layer), '^mixed(\d[a-e])$', '\1')])) AS spelling
FROM _actdb_store.layer_details l JOIN _actdb_store.datasets d USING (dataset_id);
