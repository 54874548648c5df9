-- The scans that can have weights and attributions.
SELECT coalesce(list(name ORDER BY name), []) FROM _actdb_store.scans WHERE is_inception5h IS NOT NULL
