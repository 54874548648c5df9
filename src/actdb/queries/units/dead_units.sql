-- The units of a layer that never fire, or whose highest value is the same in every image.
--
-- A unit fires in an image if its highest value there is above the threshold. That is the unit's floor if it has one,
-- and 0 if a ReLU follows its layer. Any other unit, such as a logit, counts whatever its sign, and is dead only if constant.
-- @param layer VARCHAR: the layer, such as mixed4e or 4e
-- @param threshold DOUBLE = NULL: the value that every unit must pass to fire; its own if NULL
-- @param max_share DOUBLE = 0: also list units that fire in no more than this share of images
-- @param scan VARCHAR = NULL: the scan; the default or only one if NULL
SELECT
    u.scan, u.layer, u.channel,
    CASE WHEN s.firing_images = 0 THEN 'never fires' WHEN s.is_constant THEN 'constant' ELSE 'rarely fires' END AS reason,
    s.firing_images, s.images, s.top, s.bottom, u.note
FROM range(
    _actdb_store.check_layer(layer, scan) * _actdb_store.check_that(coalesce(isfinite(threshold), true), 'threshold must be a number.')
    * _actdb_store.check_that(max_share BETWEEN 0 AND 1, 'max_share must be from 0 to 1.')
) checked, (
    SELECT
        p.channel, p.inputs::BIGINT AS images, p.top, p.bottom, p.spread_max = 0 AND p.inputs > 1 AS is_constant,
        coalesce(a.firing, 0) + if(0 > threshold, p.inputs - coalesce(a.stored, 0), 0) AS firing_images
    FROM _actdb_store.unit_profiles p LEFT JOIN (
        SELECT
            a.channel, count(*) AS stored,
            sum(coalesce(a.max_value > coalesce(threshold, _actdb_store.firing_threshold(l, p)), true)::INTEGER)::BIGINT AS firing
        FROM _actdb_store.stored_peaks a JOIN _actdb_store.unit_profiles p USING (layer_id, channel) JOIN _actdb_store.layers l USING (layer_id)
        WHERE a.layer_id = _actdb_store.find_layer(layer, scan).layer_id
        GROUP BY a.channel
    ) a USING (channel)
    WHERE p.layer_id = _actdb_store.find_layer(layer, scan).layer_id
) s
JOIN _actdb_store.units_of(_actdb_store.find_layer(layer, scan).layer_id) u ON u.channel = s.channel
WHERE s.is_constant OR s.firing_images / s.images <= max_share
ORDER BY s.firing_images, u.channel
