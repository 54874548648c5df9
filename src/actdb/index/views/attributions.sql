-- One row for each unit, pole, image and input channel that added anything at the peak, from `actdb ingest attributions`.
--
-- With InceptionV1's exact attributions, an image's contributions and the bias, once, sum to its max_value or min_value.
-- Inputs that added 0 have no row, so avg() here would overstate them: weighted_inputs counts them.
SELECT
    l.scan,  -- The scan's name.
    l.layer,  -- The unit's layer.
    a.channel,  -- The unit's channel.
    CASE WHEN a.is_max THEN 'max' ELSE 'min' END AS pole,  -- Which of the image's two peaks.
    a.input_key AS image_key,  -- The image, or the passage.
    i.name AS file_name,  -- The image's file, or the passage's document.
    u.source_layer,  -- The layer that the unit reads: a bottleneck, for a unit of a 3x3 or 5x5 branch.
    a.source_channel::INTEGER AS source_channel,  -- The input channel.
    a.contribution,  -- Its value, after its ReLU and any pool, times its weight, summed over the kernel; or else gradient times activation.
    u.bias  -- The unit's bias; 0 for attributions by gradient.
FROM _actdb_store.attributions a
JOIN _actdb_store.attributed_units u USING (layer_id, channel)
JOIN _actdb_store.layer_details l USING (layer_id)
JOIN _actdb_store.inputs i USING (input_key)
