-- One row for each scan, layer, channel and image: the extremes and the mean over the layer's grid.
SELECT
    l.scan,  -- The scan's name.
    l.layer,  -- The layer's name.
    a.channel,  -- The channel, from 0.
    a.input_key AS image_key,  -- The image.
    i.name AS file_name,  -- The image's file.
    t.categories,  -- The categories in the image; NULL if nobody checked it.
    a.max_value,  -- The highest value. InceptionV1's are taken before the ReLU.
    if(a.max_value = u.floor_value, NULL, a.max_position // l.grid_cols)::SMALLINT AS max_row,  -- Row of the cell with the highest value; NULL where the unit is silent.
    if(a.max_value = u.floor_value, NULL, a.max_position % l.grid_cols)::SMALLINT AS max_col,  -- Column of the cell with the highest value; NULL where the unit is silent.
    a.min_value,  -- The lowest value.
    if(a.max_value = u.floor_value, NULL, a.min_position // l.grid_cols)::SMALLINT AS min_row,  -- Row of the cell with the lowest value; NULL where the unit is silent, or is an SAE's feature at 0.
    if(a.max_value = u.floor_value, NULL, a.min_position % l.grid_cols)::SMALLINT AS min_col,  -- Column of the cell with the lowest value; NULL where min_row is.
    a.mean_value  -- The mean over all cells.
FROM _actdb_store.every_peak a
JOIN _actdb_store.unit_profiles u USING (layer_id, channel)
JOIN _actdb_store.layer_details l USING (layer_id)
JOIN _actdb_store.inputs i USING (input_key)
LEFT JOIN _actdb_store.input_labels t USING (input_key)
WHERE l.centres <> 'tokens'
