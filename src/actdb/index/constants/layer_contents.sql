-- A layer's id to what is stored of it besides its peaks.
SELECT map(list(l.layer_id ORDER BY l.layer_id), list({
    storage: l.storage, grid: [l.grid_rows, l.grid_cols],
    has_logits: l.layer_id IN (SELECT layer_id FROM _actdb_store.unit_logits WHERE channel = 0),
    compared: (SELECT list(DISTINCT other_layer ORDER BY other_layer) FROM _actdb_store.nearest_directions n WHERE n.layer_id = l.layer_id AND n.channel = 0)
} ORDER BY l.layer_id))
FROM _actdb_store.layers l
