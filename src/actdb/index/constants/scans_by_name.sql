-- A scan's name to its ids, and '' to the scan meant when none is named.
SELECT map(list(name ORDER BY name), list({scan_id: scan_id, dataset_id: dataset_id} ORDER BY name))
FROM (
    SELECT scan AS name, * FROM _actdb_store.scan_details
    UNION ALL
    SELECT '', * FROM _actdb_store.scan_details WHERE scan = (SELECT _actdb_store.scan_meant(s) FROM _actdb_store.scan_details s)
)
