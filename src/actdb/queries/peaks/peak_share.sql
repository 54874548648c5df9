-- How often a unit's peaks lie on any of a group of categories, beside the share that area alone would give.
--
-- One row, with the columns of categories_under_peak. A cell that two objects cover counts once.
-- @param unit VARCHAR: the unit, such as mixed4e:55 or 4e:55
-- @param peak_on VARCHAR[]: the group of categories
-- @param k BIGINT = 200: how many top images; NULL for all
-- @param pole VARCHAR = 'max': 'max' for the highest values, 'min' for the lowest
-- @param containing VARCHAR[] = []: keep images with any of these categories
-- @param excluding VARCHAR[] = []: drop images with any of these categories
-- @param scan VARCHAR = NULL: the scan; the default or only one if NULL
WITH top AS (
    SELECT p.*, p.input_key IN (FROM _actdb_store.inputs_with(_actdb_store.keys_of(peak_on))) AS has_any
    FROM range(CASE
        WHEN coalesce(len(peak_on), 0) = 0 THEN error('peak_on needs at least one category.')
        WHEN _actdb_store.find_unit(unit, scan) IS NULL THEN 1  -- The ranking says why.
        ELSE _actdb_store.check_regions(peak_on, _actdb_store.find_unit(unit, scan).dataset_id)
    END) checked, _actdb_store.ranking(unit, k, pole, containing, excluding, scan) p
    ANTI JOIN _actdb_store.inputs_unlocated(_actdb_store.find_unit(unit, scan).dataset_id, _actdb_store.keys_of(peak_on)) t USING (input_key)
), covered AS (
    SELECT o.input_key, bit_or(o.cells) AS cells, bool_or(_actdb_store.is_under(o, p)) AS is_on
    FROM top p JOIN _actdb_store.regions_on_grid(_actdb_store.find_unit(unit, scan).layer_id) o USING (input_key)
    WHERE list_contains(_actdb_store.keys_of(peak_on), lower(o.category))
    GROUP BY o.input_key
), counted AS (
    SELECT
        count(*) AS images, count(*) FILTER (top.has_any) AS images_with, count(*) FILTER (c.is_on) AS peaks_on,
        _actdb_store.area(c.cells) AS area
    FROM top LEFT JOIN covered c USING (input_key)
)
SELECT
    l.scan, l.layer, _actdb_store.channel_of(unit, scan) AS channel, lower(pole) AS pole, _actdb_store.keys_of(peak_on) AS categories,
    c.images, c.images_with, c.peaks_on,
    c.peaks_on / nullif(c.images, 0) AS peak_share,
    c.area / nullif(c.images, 0) AS area_share,
    peak_share / nullif(area_share, 0) AS lift, n.note
FROM counted c, _actdb_store.layer_details l
LEFT JOIN _actdb_store.notes n ON n.model_fingerprint = l.model_fingerprint AND n.layer = l.layer AND n.channel = _actdb_store.channel_of(unit, scan)
WHERE l.layer_id = _actdb_store.find_unit(unit, scan).layer_id
