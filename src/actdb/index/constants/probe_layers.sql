-- A layer's id to the same layer of the same model on each other labelled dataset, by that scan's name. A dataset's
-- name, and '' for a probe set, lead there too where they can mean only one scan.
WITH pairs AS (
    SELECT l.layer_id, p.layer_id AS probe_id, p.scan, d.name AS dataset, d.is_probe
    FROM _actdb_store.layer_details l
    JOIN _actdb_store.layer_details p USING (model_fingerprint, layer)
    JOIN _actdb_store.datasets d ON d.dataset_id = p.dataset_id
    WHERE p.dataset_id <> l.dataset_id AND p.dataset_id IN (SELECT dataset_id FROM _actdb_store.label_sources)
), names AS (
    SELECT layer_id, scan AS name, probe_id FROM pairs
    UNION SELECT layer_id, dataset, probe_id FROM pairs WHERE dataset NOT IN (SELECT name FROM _actdb_store.scans)
    UNION SELECT layer_id, '', probe_id FROM pairs WHERE is_probe
)
SELECT map(list(layer_id), list(probes))
FROM (
    SELECT layer_id, map(list(name ORDER BY name), list(probe_id ORDER BY name)) AS probes
    FROM (SELECT layer_id, name, min(probe_id) AS probe_id FROM names GROUP BY layer_id, name HAVING count(*) = 1)
    GROUP BY layer_id
)
