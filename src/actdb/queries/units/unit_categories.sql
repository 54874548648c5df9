-- The categories that a unit prefers, at each pole.
--
-- auroc is the chance that an image with the category drives the unit further towards the pole than one checked for it
-- and without it, a tie counting half: 0.5 is no preference. A pole at which all images tie has no rows.
-- @param unit VARCHAR: the unit, such as mixed4e:55 or 4e:55
-- @param k BIGINT = 10: how many categories at each pole; NULL for all
-- @param pole VARCHAR = NULL: 'max' or 'min'; both if NULL
-- @param min_images BIGINT = 10: the fewest images, with and without, on which to judge
-- @param scan VARCHAR = NULL: the scan; the default or only one if NULL
WITH peaks AS (
    SELECT t.*, unnest(['max', 'min']) AS side, unnest([a.max_value, -a.min_value]) AS strength
    FROM _actdb_store.activations a JOIN _actdb_store.image_labels t USING (image_key)
    WHERE a.layer_id = _actdb_store.find_unit(unit, scan).layer_id AND a.channel = _actdb_store.channel_of(unit, scan)
), present AS (
    SELECT c.category, c.pool_id, p.image_key, count(*) OVER (PARTITION BY c.category) AS images
    FROM (SELECT dataset_id, image_key, unnest(category_keys) AS category_key FROM peaks WHERE side = 'max') p
    JOIN _actdb_store.category_pools c USING (dataset_id, category_key)
    QUALIFY images >= coalesce(min_images, 0)
), ranked AS (
    SELECT
        p.side, c.pool_id, p.image_key, count(*) OVER (PARTITION BY p.side, c.pool_id) AS images,
        (rank() OVER by_strength + round(cume_dist() OVER by_strength * images)) / 2 AS rank
    FROM peaks p JOIN _actdb_store.pool_checklists c USING (dataset_id, checklist_id)
    WHERE p.side = coalesce(lower(pole), p.side) AND c.pool_id IN (SELECT pool_id FROM present)
    WINDOW by_strength AS (PARTITION BY p.side, c.pool_id ORDER BY p.strength)
), scored AS (
    SELECT
        r.side, p.category, count(*) AS images_with, min(r.images) - count(*) AS images_without,
        _actdb_store.auroc(sum(r.rank), images_with, images_without) AS auroc
    FROM present p JOIN ranked r USING (pool_id, image_key)
    GROUP BY r.side, p.category
)
SELECT
    row_number() OVER (PARTITION BY s.side ORDER BY s.auroc DESC, s.category) AS rank, u.scan, u.layer, u.channel,
    s.side AS pole, s.category, s.auroc, s.images_with, s.images_without, u.note
FROM range(
    _actdb_store.check_unit(unit, scan) * _actdb_store.check_labelled(_actdb_store.find_unit(unit, scan).dataset_id)
    * _actdb_store.check_pole(coalesce(pole, 'max')) * _actdb_store.check_count('k', k)
) checked, scored s
JOIN _actdb_store.units_of(_actdb_store.find_unit(unit, scan).layer_id) u ON u.channel = _actdb_store.channel_of(unit, scan)
WHERE s.images_without >= greatest(min_images, 1) AND s.side IN (SELECT side FROM peaks GROUP BY side HAVING min(strength) < max(strength))
QUALIFY coalesce(rank <= k, true)
ORDER BY s.side, rank
