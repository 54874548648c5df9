-- A layer's id to its channels that have attributions.
SELECT map(list(layer_id), list(channels))
FROM (SELECT layer_id, list(channel) AS channels FROM _actdb_store.attributed_units GROUP BY layer_id)
