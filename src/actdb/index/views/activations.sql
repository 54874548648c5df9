-- One row for each scan, layer, channel and image: the extremes and the mean over the layer's grid.
SELECT
    l.scan,  -- The scan's name.
    l.layer,  -- The layer's name.
    a.channel,  -- The channel, from 0.
    a.image_key,  -- The image.
    i.file_name,  -- The image's file.
    t.categories,  -- The categories in the image; NULL if nobody checked it.
    a.max_value,  -- The highest value. InceptionV1's are taken before the ReLU.
    if(a.max_value = u.floor_value, NULL, a.max_row) AS max_row,  -- Row of the cell with the highest value; NULL where the unit is silent.
    if(a.max_value = u.floor_value, NULL, a.max_col) AS max_col,  -- Column of the cell with the highest value; NULL where the unit is silent.
    a.min_value,  -- The lowest value.
    if(a.max_value = u.floor_value, NULL, a.min_row) AS min_row,  -- Row of the cell with the lowest value; NULL where the unit is silent.
    if(a.max_value = u.floor_value, NULL, a.min_col) AS min_col,  -- Column of the cell with the lowest value; NULL where the unit is silent.
    a.mean_value  -- The mean over all cells.
FROM _actdb_store.activations a
JOIN _actdb_store.unit_profiles u USING (layer_id, channel)
JOIN _actdb_store.layer_details l USING (layer_id)
JOIN _actdb_store.images i USING (image_key)
LEFT JOIN _actdb_store.image_labels t USING (image_key)
