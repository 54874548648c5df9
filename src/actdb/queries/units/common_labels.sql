-- The commonest categories among a unit's top images, after exclusions.
--
-- share is images out of checked_images, the top images that were checked for the category. base_rate is the same
-- share among all images that pass the filters. Images that nobody checked are left out.
-- @param unit VARCHAR: the unit, such as mixed4e:55 or 4e:55
-- @param k BIGINT = 60: how many top images; NULL for all
-- @param n BIGINT = 10: how many categories; NULL for all
-- @param pole VARCHAR = 'max': 'max' for the highest values, 'min' for the lowest
-- @param containing VARCHAR[] = []: keep images with any of these categories
-- @param excluding VARCHAR[] = []: drop images with any of these categories
-- @param scan VARCHAR = NULL: the scan; the default or only one if NULL
WITH labelled AS MATERIALIZED (
    SELECT p.input_key, p.has_peak, p.strength, t.dataset_id, t.checklist_id
    FROM _actdb_store.filtered_peaks(unit, pole, containing, excluding, scan) p JOIN _actdb_store.input_labels t USING (input_key)
), peaks AS (FROM labelled WHERE has_peak), top AS MATERIALIZED (FROM _actdb_store.strongest('peaks', k)), in_top AS (
    SELECT top.dataset_id, l.category, count(DISTINCT input_key) AS images
    FROM top JOIN _actdb_store.labels l USING (input_key) GROUP BY top.dataset_id, l.category
), present AS (
    SELECT t.dataset_id, lower(category) AS category_key, t.images, count(DISTINCT input_key) AS all_images
    FROM in_top t JOIN _actdb_store.labels l USING (category) JOIN labelled USING (input_key)
    GROUP BY t.dataset_id, category, t.images
), pools AS (
    SELECT pool_id, sum(images)::BIGINT AS images, sum(all_images) AS all_images
    FROM (SELECT dataset_id, checklist_id, count(*) AS all_images FROM labelled GROUP BY ALL)
    LEFT JOIN (SELECT checklist_id, count(*) AS images FROM top GROUP BY ALL) USING (checklist_id)
    JOIN _actdb_store.pool_checklists USING (dataset_id, checklist_id)
    GROUP BY pool_id
)
SELECT
    row_number() OVER (ORDER BY p.images DESC, c.category) AS rank, u.scan, u.layer, u.channel, lower(pole) AS pole,
    c.category, p.images, pools.images AS checked_images, p.images / pools.images AS share,
    p.all_images / pools.all_images AS base_rate, u.note
FROM range(
    _actdb_store.check_labelled(_actdb_store.find_unit(unit, scan).dataset_id)
    * _actdb_store.check_count('k', k) * _actdb_store.check_count('n', n)
) checked, present p
JOIN _actdb_store.category_pools c USING (dataset_id, category_key)
JOIN pools USING (pool_id)
JOIN _actdb_store.units_of(_actdb_store.find_unit(unit, scan).layer_id) u ON u.channel = _actdb_store.channel_of(unit, scan)
ORDER BY rank
LIMIT n
