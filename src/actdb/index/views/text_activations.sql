-- One row for each scan, layer, channel and passage: the extremes and the mean over the passage's tokens.
--
-- Positions count the passage's tokens from 0. The start-of-text token is not one of them, and enters no value here.
SELECT
    l.scan,  -- The scan's name.
    l.layer,  -- The layer's name.
    a.channel,  -- The channel, from 0.
    a.input_key AS passage_key,  -- The passage.
    i.name AS document,  -- The passage's document.
    t.categories,  -- The categories of the document and of the spans in the passage; NULL if nobody checked it.
    a.max_value,  -- The highest value.
    if(a.max_value = u.floor_value, NULL, a.max_position) AS max_position,  -- The token with the highest value; NULL where the unit is silent.
    a.min_value,  -- The lowest value.
    if(a.min_value = u.floor_value, NULL, a.min_position) AS min_position,  -- The token with the lowest value; NULL where that is the unit's floor.
    a.mean_value  -- The mean over all tokens.
FROM _actdb_store.every_peak a
JOIN _actdb_store.unit_profiles u USING (layer_id, channel)
JOIN _actdb_store.layer_details l USING (layer_id)
JOIN _actdb_store.inputs i USING (input_key)
LEFT JOIN _actdb_store.input_labels t USING (input_key)
WHERE l.centres = 'tokens'
