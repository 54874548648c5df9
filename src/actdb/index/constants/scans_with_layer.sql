-- '/layer' to the scans that have it, for the message when none of them is the obvious one.
SELECT map(list('/' || spelling), list(scans))
FROM (SELECT spelling, string_agg(scan, ', ' ORDER BY is_probe, scan) AS scans FROM _actdb_store.layer_spellings GROUP BY spelling)
