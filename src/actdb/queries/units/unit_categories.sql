-- The categories that a unit prefers, at each pole.
--
-- auroc is the chance that an image with the category drives the unit further towards the pole than one checked for it
-- and without it, a tie counting half: 0.5 is no preference. A pole at which all images tie has no rows.
-- @param unit VARCHAR: the unit, such as mixed4e:55 or 4e:55
-- @param k BIGINT = 10: how many categories at each pole; NULL for all
-- @param pole VARCHAR = NULL: 'max' or 'min'; both if NULL
-- @param min_images BIGINT = 10: the fewest images, with and without, on which to judge
-- @param scan VARCHAR = NULL: the scan; the default or only one if NULL
WITH peaks AS MATERIALIZED (
    SELECT c.pool_id, input_key, a.max_value, a.min_value
    FROM _actdb_store.every_peak a JOIN _actdb_store.input_labels t USING (input_key)
    JOIN _actdb_store.pool_checklists c USING (dataset_id, checklist_id)
    WHERE a.layer_id = _actdb_store.find_unit(unit, scan).layer_id AND a.channel = _actdb_store.channel_of(unit, scan)
), pools AS (
    SELECT
        pool_id, count(*) AS images,
        [min(min(max_value)) OVER () < max(max(max_value)) OVER (), min(min(min_value)) OVER () < max(max(min_value)) OVER ()] AS varies
    FROM peaks GROUP BY pool_id
), ranked AS (
    -- Tied images share the mean of their ranks.
    SELECT
        pool_id, input_key,
        (rank() OVER by_max + round(cume_dist() OVER by_max * images)) / 2 AS max_rank,
        (rank() OVER by_min + round(cume_dist() OVER by_min * images)) / 2 AS min_rank
    FROM peaks JOIN pools USING (pool_id)
    WINDOW by_max AS (PARTITION BY pool_id ORDER BY max_value), by_min AS (PARTITION BY pool_id ORDER BY min_value DESC)
), summed AS (
    SELECT c.category, c.pool_id, count(*) AS images_with, [sum(r.max_rank), sum(r.min_rank)] AS rank_sums
    FROM (SELECT dataset_id, input_key, unnest(category_keys) AS category_key FROM _actdb_store.input_labels) t
    JOIN _actdb_store.category_pools c USING (dataset_id, category_key) JOIN ranked r USING (pool_id, input_key)
    WHERE c.dataset_id = _actdb_store.find_unit(unit, scan).dataset_id
    GROUP BY c.category, c.pool_id
), scored AS (
    SELECT
        category, unnest(['max', 'min']) AS side, unnest(varies) AS varies, images_with, images - images_with AS images_without,
        _actdb_store.auroc(unnest(rank_sums), images_with, images - images_with) AS auroc
    FROM summed JOIN pools USING (pool_id) WHERE images_with >= coalesce(min_images, 0)
)
SELECT
    row_number() OVER (PARTITION BY s.side ORDER BY s.auroc DESC, s.category) AS rank, u.scan, u.layer, u.channel,
    s.side AS pole, s.category, s.auroc, s.images_with, s.images_without, u.note
FROM range(
    _actdb_store.check_unit(unit, scan) * _actdb_store.check_labelled(_actdb_store.find_unit(unit, scan).dataset_id)
    * _actdb_store.check_pole(coalesce(pole, 'max')) * _actdb_store.check_count('k', k)
) checked, scored s
JOIN _actdb_store.units_of(_actdb_store.find_unit(unit, scan).layer_id) u ON u.channel = _actdb_store.channel_of(unit, scan)
WHERE s.images_without >= greatest(min_images, 1) AND s.varies AND s.side = coalesce(lower(pole), s.side)
QUALIFY coalesce(rank <= k, true)
ORDER BY s.side, rank
