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
GROUP BY k.checklist_id HAVING count(*) = min(list_unique(keys));

-- A dataset's images that were not checked for all of some categories. checklist_id is NULL if nobody checked one at all.
CREATE OR REPLACE MACRO _actdb_store.images_unchecked(dataset, keys) AS TABLE
SELECT t.image_key, t.checklist_id
FROM _actdb_store.image_labels t ANTI JOIN _actdb_store.checklists_with(dataset, keys) c USING (checklist_id)
WHERE t.dataset_id = dataset
UNION ALL
SELECT u.image_key, NULL FROM _actdb_store.unlabelled_images u WHERE u.dataset_id = dataset;

-- The images, of any dataset, that have one of some categories. An image may come more than once.
CREATE OR REPLACE MACRO _actdb_store.images_with(keys) AS TABLE
SELECT l.image_key FROM _actdb_store.labels l WHERE list_contains(keys, lower(l.category));

-- unit_peaks, in the images that have any of `containing`, and were checked for and lack all of `excluding`. Only the
-- exceptions are looked up, so a filter costs little among a million images.
CREATE OR REPLACE MACRO _actdb_store.filtered_peaks(unit, pole, containing, excluding, scan) AS TABLE
SELECT p.*
FROM range(_actdb_store.check_categories(list_concat(containing, excluding), _actdb_store.find_unit(unit, scan).dataset_id)) checked,
    _actdb_store.unit_peaks(unit, pole, scan) p
ANTI JOIN (
    SELECT image_key FROM _actdb_store.images_with(_actdb_store.keys_of(excluding)) WHERE len(excluding) > 0
    UNION ALL
    SELECT image_key FROM _actdb_store.images_unchecked(_actdb_store.find_unit(unit, scan).dataset_id, _actdb_store.keys_of(excluding))
    WHERE len(excluding) > 0
) dropped USING (image_key)
WHERE coalesce(len(containing), 0) = 0 OR p.image_key IN (FROM _actdb_store.images_with(_actdb_store.keys_of(containing)));

-- The k strongest rows of the named table of peaks, with their rank and file name. Only the rows that reach the k-th
-- strength are joined to their names, which break ties.
CREATE OR REPLACE MACRO _actdb_store.strongest(peaks, k) AS TABLE
SELECT row_number() OVER (ORDER BY p.strength DESC, i.file_name) AS rank, p.*, i.file_name
FROM query_table(peaks) p JOIN _actdb_store.images i USING (image_key)
WHERE p.strength >= (SELECT min(strength) FROM (SELECT strength FROM query_table(peaks) ORDER BY strength DESC LIMIT k))
ORDER BY rank
LIMIT k;

-- The columns of top_images for the named table of peaks, each with a rank and a file name.
CREATE OR REPLACE MACRO _actdb_store.described_peaks(ranked, pole) AS TABLE
SELECT
    top.rank, l.scan, l.layer, top.channel, top.image_key, top.file_name, lower(pole) AS pole, top.value,
    if(top.has_peak, top.peak_row, NULL) AS peak_row, if(top.has_peak, top.peak_col, NULL) AS peak_col,
    if(top.has_peak, _actdb_store.pixel_x(l, v, top.peak_col), NULL) AS peak_x,
    if(top.has_peak, _actdb_store.pixel_y(l, v, top.peak_row), NULL) AS peak_y,
    t.categories, n.note
FROM query_table(ranked) top
JOIN _actdb_store.layer_details l ON l.layer_id = top.layer_id
JOIN _actdb_store.scan_images v ON v.scan_id = l.scan_id AND v.image_key = top.image_key
LEFT JOIN _actdb_store.image_labels t ON t.image_key = top.image_key
LEFT JOIN _actdb_store.notes n ON n.model_fingerprint = l.model_fingerprint AND n.layer = l.layer AND n.channel = top.channel
ORDER BY top.rank;

CREATE OR REPLACE MACRO _actdb_store.ranking(unit, k, pole, containing, excluding, scan) AS TABLE
WITH _actdb_peaks AS MATERIALIZED (
    -- k is checked inside the argument for the pole, because a check of its own would be one more join to plan.
    FROM _actdb_store.filtered_peaks(unit, CASE _actdb_store.check_count('k', k) WHEN 1 THEN pole END, containing, excluding, scan)
    WHERE has_peak
), _actdb_top AS (FROM _actdb_store.strongest('_actdb_peaks', k))
FROM _actdb_store.described_peaks('_actdb_top', pole);
