-- One row for every unit of a layer: its range, what it prefers, and whether it is dead, border-driven or a duplicate.
--
-- The range is as in unit_summary. best_categories are the three with the highest AUROC at the max pole, as in
-- unit_categories, and selectivity is best_category's AUROC. second_category is the best of another supercategory once
-- the images labelled best_category are set aside, and mixed_selectivity is the lower of their two AUROCs. min_category
-- and min_selectivity are of the min pole. A category counts if 10 images have it and 10 are known to lack it, and
-- none is best at a pole where all images tie.
-- is_dead, border_share and closest_channel are as in dead_units, border_units and duplicate_units. density is the share
-- of all tokens or cells at which an SAE's feature is active.
--
-- The quantiles, categories, border_share, density and closest channel rest on ranked_images of the images. That is all of
-- them, unless the layer has over 10 million values: then it may lack the newest thousandth, and is 0 while an ingest
-- works them out.
-- @param layer VARCHAR: the layer, such as mixed4e or 4e
-- @param scan VARCHAR = NULL: the scan; the default or only one if NULL
SELECT
    u.scan, u.layer, u.channel, p.inputs AS images, r.median_max, r.p99_max, p.top, p.bottom, p.firing_share,
    coalesce(p.top <= _actdb_store.firing_threshold(u, p), false) OR (p.spread_max = 0 AND p.inputs > 1) AS is_dead,
    r.best_categories[1] AS best_category, r.selectivity, r.best_categories, r.second_category, r.mixed_selectivity,
    r.min_category, r.min_selectivity, r.border_share, r.closest_channel, r.closest_correlation, u.note, p.floor_value,
    r.density, coalesce(r.inputs, 0) AS ranked_images
FROM range(_actdb_store.check_layer(layer, scan)) checked, _actdb_store.units_of(_actdb_store.find_layer(layer, scan).layer_id) u
JOIN _actdb_store.unit_profiles p ON p.layer_id = u.layer_id AND p.channel = u.channel
LEFT JOIN _actdb_store.unit_rankings r ON r.layer_id = u.layer_id AND r.channel = u.channel
ORDER BY u.channel
