-- How often a unit's peaks lie on each category, beside the share that area alone would give.
--
-- Of the top k, `images` counts those where it is known whether the category is there and where; the others are left
-- out. area_share is the mean share of the layer's cells or tokens that lie on the category in those images, which is what
-- peak_share would be if peaks fell anywhere. lift is one over the other.
-- @param unit VARCHAR: the unit, such as mixed4e:55 or 4e:55
-- @param k BIGINT = 200: how many top images; NULL for all
-- @param pole VARCHAR = 'max': 'max' for the highest values, 'min' for the lowest
-- @param containing VARCHAR[] = []: keep images with any of these categories
-- @param excluding VARCHAR[] = []: drop images with any of these categories
-- @param scan VARCHAR = NULL: the scan; the default or only one if NULL
WITH top AS (
    SELECT p.*, t.dataset_id, t.checklist_id
    FROM _actdb_store.ranking(unit, k, pole, containing, excluding, scan) p JOIN _actdb_store.input_labels t USING (input_key)
), covered AS (
    SELECT o.input_key, o.category, bit_or(o.cells) AS cells, bool_or(_actdb_store.is_under(o, p)) AS is_on
    FROM top p JOIN _actdb_store.regions_on_grid(_actdb_store.find_unit(unit, scan).layer_id) o USING (input_key)
    GROUP BY o.input_key, o.category
), present AS (
    SELECT
        g.category,
        count(*) FILTER (NOT g.is_located) AS unlocated,
        count(*) FILTER (g.is_located) AS images_with,
        count(*) FILTER (g.is_located AND c.is_on) AS peaks_on,
        _actdb_store.area(if(g.is_located, c.cells, NULL)) AS area
    FROM (
        SELECT p.input_key, b.category, bool_or(b.is_located) AS is_located
        FROM top p JOIN _actdb_store.labels b USING (input_key) GROUP BY ALL
    ) g LEFT JOIN covered c USING (input_key, category)
    GROUP BY g.category
), checked AS (
    SELECT category_key, images
    FROM (SELECT dataset_id, pool_id, count(*) AS images FROM top JOIN _actdb_store.pool_checklists USING (dataset_id, checklist_id) GROUP BY ALL)
    JOIN _actdb_store.category_pools USING (dataset_id, pool_id)
)
SELECT
    l.scan, l.layer, _actdb_store.channel_of(unit, scan) AS channel, lower(pole) AS pole, p.category,
    c.images - p.unlocated AS images, p.images_with, p.peaks_on,
    p.peaks_on / (c.images - p.unlocated) AS peak_share,
    p.area / (c.images - p.unlocated) AS area_share,
    peak_share / nullif(area_share, 0) AS lift, n.note
FROM present p JOIN checked c ON c.category_key = lower(p.category), _actdb_store.layer_details l
LEFT JOIN _actdb_store.notes n ON n.model_fingerprint = l.model_fingerprint AND n.layer = l.layer AND n.channel = _actdb_store.channel_of(unit, scan)
WHERE l.layer_id = _actdb_store.find_unit(unit, scan).layer_id AND p.images_with > 0
ORDER BY p.peaks_on DESC, p.area, p.category
