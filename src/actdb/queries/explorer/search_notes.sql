-- The units whose note holds some text, whatever its letter case.
--
-- A note belongs to a model, so scan is the first of that model's scans, preferring one that holds the layer.
-- @param text VARCHAR = '': what to look for; every note if empty
SELECT first(s.name ORDER BY l.layer_id IS NULL, d.is_probe, s.scan_id) AS scan, n.layer, n.channel, n.note
FROM _actdb_store.notes n
JOIN _actdb_store.scans s USING (model_fingerprint)
JOIN _actdb_store.datasets d USING (dataset_id)
LEFT JOIN _actdb_store.layers l ON l.scan_id = s.scan_id AND l.name = n.layer
WHERE contains(lower(n.note), lower(concat(text)))
GROUP BY n.model_fingerprint, n.layer, n.channel, n.note
ORDER BY scan, n.layer, n.channel
