-- Each scan whose model's weights are stored, to that model; and '' to the one meant when none is named: the default
-- scan, or else the first if all have one model. A default scan with no weights is not passed over.
WITH scans AS (
    SELECT
        s.name, s.scan_id, s.model_fingerprint, d.is_probe, {scan: s.name, model: s.model_fingerprint} AS found,
        s.name IN (SELECT name FROM _actdb_store.defaults WHERE kind = 'scan') AS is_default,
        s.model_fingerprint IN (SELECT model_fingerprint FROM _actdb_store.convolutions) AS has_weights
    FROM _actdb_store.scans s JOIN _actdb_store.datasets d USING (dataset_id)
)
SELECT map(list(name), list(found))
FROM (
    SELECT name, found FROM scans WHERE has_weights
    UNION ALL
    SELECT '', first(found ORDER BY is_probe, scan_id) FROM scans
    WHERE has_weights AND (is_default OR NOT EXISTS (FROM scans WHERE is_default))
    HAVING count(DISTINCT model_fingerprint) = 1
)
