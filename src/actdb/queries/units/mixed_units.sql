-- The units of a layer that respond to two groups of categories at once, such as cats and vehicles.
--
-- Each group's AUROC sets the images that hold it and not the other group against those that hold neither, so things
-- that merely appear together earn nothing. mixed_selectivity is the lower of the two.
-- @param layer VARCHAR: the layer, such as mixed4e or 4e
-- @param first_group VARCHAR: a category, or several joined by slashes, such as cat
-- @param second_group VARCHAR: another, such as car/truck/bus
-- @param k BIGINT = 20: how many units; NULL for all
-- @param pole VARCHAR = 'max': 'max' for the highest values, 'min' for the lowest
-- @param min_images BIGINT = 10: the fewest images of each of the three kinds on which to judge
-- @param scan VARCHAR = NULL: the scan; the default or only one if NULL
WITH known AS MATERIALIZED (
    -- 1 for the first group alone, 2 for the second alone, 0 for neither.
    SELECT m.input_key, sum(m.place * m.is_member::INTEGER)::TINYINT AS kind
    FROM _actdb_store.group_members(
        [first_group, second_group], _actdb_store.find_layer(layer, scan).dataset_id, _actdb_store.find_layer(layer, scan).layer_id
    ) m
    GROUP BY m.input_key
    HAVING count(*) = 2 AND kind < 3
), counts AS (
    SELECT
        count(*) FILTER (kind = 1) AS first_images, count(*) FILTER (kind = 2) AS second_images,
        count(*) FILTER (kind = 0) AS neither_images
    FROM known
)
SELECT
    row_number() OVER (ORDER BY least(s.first_auroc, s.second_auroc) DESC, u.channel) AS rank,
    u.scan, u.layer, u.channel, lower(pole) AS pole, least(s.first_auroc, s.second_auroc) AS mixed_selectivity,
    s.first_auroc, s.second_auroc, c.first_images, c.second_images, c.neither_images, u.note
FROM range(
    _actdb_store.check_layer(layer, scan) * _actdb_store.check_groups([first_group, second_group], _actdb_store.find_layer(layer, scan).dataset_id)
    * _actdb_store.check_pole(pole) * _actdb_store.check_count('k', k)
) checked, counts c, _actdb_store.units_of(_actdb_store.find_layer(layer, scan).layer_id) u
LEFT JOIN _actdb_store.group_aurocs('known', _actdb_store.find_layer(layer, scan).layer_id, pole, k) s ON s.channel = u.channel
WHERE _actdb_store.check_support(first_group || ' apart from ' || second_group, c.first_images, c.neither_images, min_images)
    AND _actdb_store.check_support(second_group || ' apart from ' || first_group, c.second_images, c.neither_images, min_images)
ORDER BY rank
LIMIT k
