-- The ids of the layers whose rankings an ingest has yet to work out.
SELECT list(layer_id ORDER BY layer_id) FROM (SELECT layer_id FROM _actdb_store.unit_profiles EXCEPT SELECT layer_id FROM _actdb_store.unit_rankings)
