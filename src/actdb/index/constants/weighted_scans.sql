-- Each scan whose model's weights are stored, to that model; and '' to the one meant when none is named. A default
-- InceptionV1 with no weights is not passed over.
WITH scans AS (
    SELECT *, model_fingerprint IN (SELECT model_fingerprint FROM _actdb_store.convolutions) AS has_weights
    FROM _actdb_store.scan_details WHERE is_inception5h IS NOT NULL
)
SELECT map(list(name ORDER BY name), list({scan: scan, model: model_fingerprint} ORDER BY name))
FROM (
    SELECT scan AS name, * FROM scans
    UNION ALL
    SELECT '', * FROM scans WHERE scan = (SELECT _actdb_store.model_meant(s) FROM scans s WHERE has_weights OR chosen IS NOT NULL)
)
WHERE has_weights
