-- A scan's name to its layers' names, and '' to those of every scan.
SELECT map(list(scan), list(names))
FROM (
    SELECT coalesce(scan, '') AS scan, list(DISTINCT layer ORDER BY layer) AS names
    FROM _actdb_store.layer_details
    GROUP BY ROLLUP (layer_details.scan)
)
