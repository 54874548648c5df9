-- One row for each file that a scan could not use.
SELECT
    s.name AS scan,  -- The scan's name.
    k.file_name,  -- The file.
    k.reason  -- What was wrong with it.
FROM _actdb_store.skipped_files k
JOIN _actdb_store.scans s USING (scan_id)
