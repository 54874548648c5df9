-- The pixel of the upright original at a cell's centre, along one axis. `l` is a row of layer_details, and `v` a row
-- of scan_images.
CREATE OR REPLACE MACRO _actdb_store.pixel_x(l, v, cell_col) AS CASE WHEN l.centres <> 'none' AND cell_col IS NOT NULL THEN
    floor(v.view_x + least(greatest(l.origin_x + cell_col * l.stride_x, 0.5), l.input_width - 0.5) * v.view_width / l.input_width)::INTEGER END;

CREATE OR REPLACE MACRO _actdb_store.pixel_y(l, v, cell_row) AS CASE WHEN l.centres <> 'none' AND cell_row IS NOT NULL THEN
    floor(v.view_y + least(greatest(l.origin_y + cell_row * l.stride_y, 0.5), l.input_height - 0.5) * v.view_height / l.input_height)::INTEGER END;

-- Whether a row `a` of activations has a peak at a pole. `u` is its unit's profile. Cells at the floor all tie, so a
-- silent image has no peak, and a unit that sinks to its floor between peaks has no low ones.
CREATE OR REPLACE MACRO _actdb_store.has_peak(a, u, pole) AS
    a.max_value IS DISTINCT FROM u.floor_value AND (u.has_low_pole OR lower(pole) = 'max');

-- One unit's value at one pole in every image, peak or not. `strength` is greater the further the unit is driven
-- towards that pole.
CREATE OR REPLACE MACRO _actdb_store.unit_peaks(unit, pole, scan) AS TABLE
SELECT
    a.layer_id, a.channel, a.image_key, _actdb_store.has_peak(a, u, pole) AS has_peak,
    CASE lower(pole) WHEN 'max' THEN a.max_value ELSE a.min_value END AS value,
    CASE lower(pole) WHEN 'max' THEN a.max_value ELSE -a.min_value END AS strength,
    CASE lower(pole) WHEN 'max' THEN a.max_row ELSE a.min_row END AS peak_row,
    CASE lower(pole) WHEN 'max' THEN a.max_col ELSE a.min_col END AS peak_col
FROM range(_actdb_store.check_unit(unit, scan) * _actdb_store.check_pole(pole)) checked, _actdb_store.activations a
JOIN _actdb_store.unit_profiles u USING (layer_id, channel)
WHERE a.layer_id = _actdb_store.find_unit(unit, scan).layer_id AND a.channel = _actdb_store.channel_of(unit, scan);

-- A dataset's checklists that hold all of some categories' keys, which are at least one.
CREATE OR REPLACE MACRO _actdb_store.checklists_with(dataset, keys) AS TABLE
SELECT k.checklist_id
FROM _actdb_store.category_pools c JOIN _actdb_store.pool_checklists k USING (dataset_id, pool_id)
WHERE c.dataset_id = dataset AND list_contains(keys, c.category_key)
GROUP BY k.checklist_id HAVING count(*) = list_unique(keys);

-- A dataset's images that have any of `containing`, and were checked for and lack all of `excluding`.
CREATE OR REPLACE MACRO _actdb_store.images_labelled(dataset, containing, excluding) AS TABLE
SELECT i.image_key, i.file_name, t.categories, t.category_keys
FROM range(_actdb_store.check_categories(list_concat(containing, excluding), dataset)) checked, _actdb_store.images i
LEFT JOIN _actdb_store.image_labels t ON t.image_key = i.image_key
WHERE i.dataset_id = dataset
    AND (coalesce(len(containing), 0) = 0 OR list_has_any(t.category_keys, _actdb_store.keys_of(containing)))
    AND (coalesce(len(excluding), 0) = 0 OR (
        NOT list_has_any(t.category_keys, _actdb_store.keys_of(excluding))
        AND t.checklist_id IN (FROM _actdb_store.checklists_with(dataset, _actdb_store.keys_of(excluding)))
    ));

-- With `peaks_only` false, an image with no peak is ranked too, and has no place.
CREATE OR REPLACE MACRO _actdb_store.ranking(unit, k, pole, containing, excluding, scan, peaks_only := true) AS TABLE
SELECT
    row_number() OVER (ORDER BY top.strength DESC, top.file_name) AS rank,
    l.scan, l.layer, top.channel, top.image_key, top.file_name, lower(pole) AS pole, top.value, top.peak_row, top.peak_col,
    _actdb_store.pixel_x(l, v, top.peak_col) AS peak_x, _actdb_store.pixel_y(l, v, top.peak_row) AS peak_y,
    top.categories, n.note
FROM (
    SELECT p.* REPLACE (if(p.has_peak, p.peak_row, NULL) AS peak_row, if(p.has_peak, p.peak_col, NULL) AS peak_col), i.file_name, i.categories
    -- k is checked inside the argument for the pole, because a check of its own would be one more join to plan.
    FROM _actdb_store.unit_peaks(unit, CASE _actdb_store.check_count('k', k) WHEN 1 THEN pole END, scan) p
    JOIN _actdb_store.images_labelled(_actdb_store.find_unit(unit, scan).dataset_id, containing, excluding) i USING (image_key)
    WHERE p.has_peak OR NOT peaks_only
    ORDER BY p.strength DESC, i.file_name
    LIMIT k
) top
JOIN _actdb_store.layer_details l ON l.layer_id = top.layer_id
JOIN _actdb_store.scan_images v ON v.scan_id = l.scan_id AND v.image_key = top.image_key
LEFT JOIN _actdb_store.notes n ON n.model_fingerprint = l.model_fingerprint AND n.layer = l.layer AND n.channel = top.channel
ORDER BY rank;
