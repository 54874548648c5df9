-- The private views, and the one macro, that constants, summaries and saved queries share.

CREATE OR REPLACE VIEW _actdb_store.layer_details AS
SELECT l.* RENAME (name AS layer), s.name AS scan, s.dataset_id, s.model_fingerprint, s.input_width, s.input_height
FROM _actdb_store.layers l JOIN _actdb_store.scans s USING (scan_id);

CREATE OR REPLACE VIEW _actdb_store.image_details AS
SELECT i.* RENAME (name AS file_name), m.* EXCLUDE (input_key) FROM _actdb_store.inputs i JOIN _actdb_store.images m USING (input_key);

CREATE OR REPLACE VIEW _actdb_store.scan_inputs AS
SELECT v.scan_id, v.input_key FROM _actdb_store.scan_images v UNION ALL SELECT v.scan_id, v.input_key FROM _actdb_store.scan_passages v;

-- Each span in each passage that it reaches into, with its characters counted from the passage's start. Both sides are
-- cut into blocks of characters first, or every span of a long document would be compared with every passage of it.
CREATE OR REPLACE VIEW _actdb_store.passage_spans AS
SELECT p.input_key, s.span_key, s.label_source_id, s.category, s.char_start - p.char_start AS first_char, s.char_end - p.char_start AS stop_char
FROM (SELECT *, unnest(generate_series(char_start // 512, (char_end - 1) // 512)) AS block FROM _actdb_store.spans) s
JOIN (
    SELECT * EXCLUDE (text), unnest(generate_series(char_start // 512, (char_end - 1) // 512)) AS block FROM _actdb_store.passages
) p USING (document_key, block)
WHERE s.char_start < p.char_end AND p.char_start < s.char_end AND block = greatest(s.char_start, p.char_start) // 512;

-- `chosen` is NULL unless the scan is a default.
CREATE OR REPLACE VIEW _actdb_store.scan_details AS
SELECT s.name AS scan, s.scan_id, s.dataset_id, s.model_fingerprint, s.is_inception5h, d.is_probe, d.kind, c.chosen
FROM _actdb_store.scans s JOIN _actdb_store.datasets d USING (dataset_id)
LEFT JOIN _actdb_store.defaults c ON c.kind = 'scan' AND c.name = s.name;

-- What each spelling means in each scan. layer_id is NULL where the scan's model has the layer and the scan does not.
CREATE OR REPLACE VIEW _actdb_store.layer_spellings AS
SELECT s.*, n.* EXCLUDE (model_fingerprint), l.layer_id
FROM _actdb_store.scan_details s JOIN _actdb_store.spellings n USING (model_fingerprint)
LEFT JOIN _actdb_store.layers l ON l.scan_id = s.scan_id AND l.name = n.layer
QUALIFY row_number() OVER (
    PARTITION BY s.scan_id, n.spelling ORDER BY l.layer_id IS NULL, n.first_channel IS NOT NULL, n.spelling <> lower(n.layer)
) = 1;

-- An aggregate over the rows `s` of scan_details that fit a question: the scan meant when none is named, or NULL. That is
-- the default, or else the only one that is no probe.
CREATE OR REPLACE MACRO _actdb_store.scan_meant(s) AS CASE
    WHEN count(s.chosen) > 0 THEN arg_max(s.scan, s.chosen)
    WHEN count(*) FILTER (NOT s.is_probe) = 1 THEN min(s.scan) FILTER (NOT s.is_probe)
END;

-- The same, for a question about a model, which any of its scans can answer.
CREATE OR REPLACE MACRO _actdb_store.model_meant(s) AS coalesce(_actdb_store.scan_meant(s), CASE
    WHEN 1 IN (count(DISTINCT s.model_fingerprint), count(DISTINCT s.model_fingerprint) FILTER (NOT s.is_probe))
    THEN first(s.scan ORDER BY s.is_probe, s.scan_id)
END);

-- A file that was scanned and has since been damaged counts as gone, not as skipped: the scan still holds its picture.
CREATE OR REPLACE VIEW _actdb_store.skipped_files AS
FROM _actdb_store.skipped k
WHERE NOT EXISTS (
    FROM _actdb_store.scan_images v JOIN _actdb_store.image_details i USING (input_key)
    WHERE v.scan_id = k.scan_id AND i.file_name = k.file_name AND i.stamp <> k.stamp
);

CREATE OR REPLACE VIEW _actdb_store.label_source_details AS
SELECT
    s.*,
    (SELECT count(*) FROM _actdb_store.checks c WHERE c.label_source_id = s.label_source_id) AS images,
    (SELECT count(*) FROM _actdb_store.categories c WHERE c.label_source_id = s.label_source_id) AS categories,
    (SELECT count(*) FROM _actdb_store.objects o WHERE o.label_source_id = s.label_source_id) AS objects,
    (SELECT count(*) FROM _actdb_store.spans o WHERE o.label_source_id = s.label_source_id) AS spans,
    (SELECT count(o.mask_pixels) FROM _actdb_store.objects o WHERE o.label_source_id = s.label_source_id) AS masks
FROM _actdb_store.label_sources s;

-- Objects but for the boxes that give way to another source's masks of the same category in the same image.
CREATE OR REPLACE VIEW _actdb_store.best_objects AS
SELECT o.* FROM _actdb_store.objects o
WHERE o.object_key NOT IN (
    SELECT box.object_key
    FROM _actdb_store.objects box
    JOIN (
        SELECT DISTINCT m.label_source_id, m.input_key, m.category
        FROM _actdb_store.objects m JOIN _actdb_store.labels l USING (label_source_id, input_key, category)
        WHERE m.mask_pixels IS NOT NULL AND l.is_located
    ) masked USING (input_key, category)
    WHERE box.mask_pixels IS NULL
    GROUP BY box.object_key
    HAVING bool_and(masked.label_source_id <> box.label_source_id)
);

-- A name as part of a command that a message suggests.
CREATE OR REPLACE MACRO _actdb_store.shell_word(name) AS
    CASE WHEN regexp_full_match(name, '[\w./:-]+') THEN name ELSE '''' || replace(name, '''', '''\''''') || '''' END;
