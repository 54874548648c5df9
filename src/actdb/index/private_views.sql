-- The private views, and the one macro, that constants, summaries and saved queries share.

CREATE OR REPLACE VIEW _actdb_store.layer_details AS
SELECT l.* RENAME (name AS layer), s.name AS scan, s.dataset_id, s.model_fingerprint, s.input_width, s.input_height
FROM _actdb_store.layers l JOIN _actdb_store.scans s USING (scan_id);

CREATE OR REPLACE VIEW _actdb_store.layer_spellings AS
SELECT
    l.scan, l.layer_id, l.dataset_id, l.channels, d.is_probe,
    l.scan IN (SELECT name FROM _actdb_store.defaults WHERE kind = 'scan') AS is_default,
    unnest(list_distinct([lower(l.layer), regexp_replace(lower(l.layer), '^mixed(\d[a-e])$', '\1')])) AS spelling
FROM _actdb_store.layer_details l JOIN _actdb_store.datasets d USING (dataset_id);

-- A file that was scanned and has since been damaged counts as gone, not as skipped: the scan still holds its picture.
CREATE OR REPLACE VIEW _actdb_store.skipped_files AS
FROM _actdb_store.skipped k
WHERE NOT EXISTS (
    FROM _actdb_store.scan_images v JOIN _actdb_store.images i USING (image_key)
    WHERE v.scan_id = k.scan_id AND i.file_name = k.file_name AND i.stamp <> k.stamp
);

CREATE OR REPLACE VIEW _actdb_store.label_source_details AS
SELECT
    s.*,
    (SELECT count(*) FROM _actdb_store.checks c WHERE c.label_source_id = s.label_source_id) AS images,
    (SELECT count(*) FROM _actdb_store.categories c WHERE c.label_source_id = s.label_source_id) AS categories,
    (SELECT count(*) FROM _actdb_store.objects o WHERE o.label_source_id = s.label_source_id) AS objects,
    (SELECT count(o.mask_pixels) FROM _actdb_store.objects o WHERE o.label_source_id = s.label_source_id) AS masks
FROM _actdb_store.label_sources s;

-- Objects but for the boxes that give way to another source's masks of the same category in the same image.
CREATE OR REPLACE VIEW _actdb_store.best_objects AS
SELECT o.* FROM _actdb_store.objects o
WHERE o.object_key NOT IN (
    SELECT box.object_key
    FROM _actdb_store.objects box
    JOIN (
        SELECT DISTINCT m.label_source_id, m.image_key, m.category
        FROM _actdb_store.objects m JOIN _actdb_store.labels l USING (label_source_id, image_key, category)
        WHERE m.mask_pixels IS NOT NULL AND l.is_located
    ) masked USING (image_key, category)
    WHERE box.mask_pixels IS NULL
    GROUP BY box.object_key
    HAVING bool_and(masked.label_source_id <> box.label_source_id)
);

-- A name as part of a command that a message suggests.
CREATE OR REPLACE MACRO _actdb_store.shell_word(name) AS
    CASE WHEN regexp_full_match(name, '[\w./:-]+') THEN name ELSE '''' || replace(name, '''', '''\''''') || '''' END;
