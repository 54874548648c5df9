-- A layer's id to its channels that have been silenced, and whether that moved any output.
SELECT map(list(layer_id ORDER BY layer_id), list(channels ORDER BY layer_id))
FROM (
    SELECT layer_id, map(list(channel ORDER BY channel), list(has_effects ORDER BY channel)) AS channels
    FROM (
        SELECT DISTINCT layer_id, channel, (layer_id, channel) IN (SELECT (layer_id, channel) FROM _actdb_store.effects) AS has_effects
        FROM _actdb_store.silenced_inputs
    )
    GROUP BY layer_id
)
