SELECT list(name ORDER BY name) FROM _actdb_store.scans
