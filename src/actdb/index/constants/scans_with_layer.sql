-- '/spelling' to the scans that have that layer, where none of them is the obvious one.
SELECT map(list('/' || spelling ORDER BY spelling), list(scans ORDER BY spelling))
FROM (
    SELECT spelling, list(scan ORDER BY is_probe, scan) AS scans FROM _actdb_store.layer_spellings s
    WHERE layer_id IS NOT NULL GROUP BY spelling HAVING _actdb_store.scan_meant(s) IS NULL
)
