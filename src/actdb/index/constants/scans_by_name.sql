-- A scan's name to its ids, and '' to the scan meant when none is named: the default, or the only one that is no probe.
WITH scans AS (
    SELECT
        s.name, {scan_id: s.scan_id, dataset_id: s.dataset_id} AS found, d.is_probe,
        s.name IN (SELECT name FROM _actdb_store.defaults WHERE kind = 'scan') AS is_default
    FROM _actdb_store.scans s JOIN _actdb_store.datasets d USING (dataset_id)
)
SELECT map(list(name), list(found))
FROM (
    SELECT name, found FROM scans
    UNION ALL
    SELECT '', arg_max(found, is_default) FROM scans WHERE is_default OR NOT is_probe
    HAVING count(*) = 1 OR bool_or(is_default)
)
