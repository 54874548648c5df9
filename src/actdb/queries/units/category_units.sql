-- The units of a layer that prefer a category.
--
-- auroc is the chance that an image with the category drives the unit further towards the pole than one checked for it
-- and without it, a tie counting half: 0.5 is no preference. Too few images are an error.
-- @param layer VARCHAR: the layer, such as mixed4e or 4e
-- @param category VARCHAR: a category, or several joined by slashes, such as car/truck/bus
-- @param k BIGINT = 20: how many units; NULL for all
-- @param pole VARCHAR = 'max': 'max' for the highest values, 'min' for the lowest
-- @param min_images BIGINT = 10: the fewest images, with and without, on which to judge
-- @param scan VARCHAR = NULL: the scan; the default or only one if NULL
WITH known AS MATERIALIZED (
    SELECT m.input_key, m.is_member, m.is_member::TINYINT AS kind
    FROM _actdb_store.group_members([category], _actdb_store.find_layer(layer, scan).dataset_id, _actdb_store.find_layer(layer, scan).layer_id) m
), counts AS (
    SELECT count(*) FILTER (is_member) AS images_with, count(*) FILTER (NOT is_member) AS images_without FROM known
)
SELECT
    row_number() OVER (ORDER BY s.first_auroc DESC, u.channel) AS rank, u.scan, u.layer, u.channel, lower(pole) AS pole,
    trim(category) AS category, s.first_auroc AS auroc, c.images_with, c.images_without, u.note
FROM range(
    _actdb_store.check_layer(layer, scan) * _actdb_store.check_groups([category], _actdb_store.find_layer(layer, scan).dataset_id)
    * _actdb_store.check_pole(pole) * _actdb_store.check_count('k', k)
) checked, counts c, _actdb_store.units_of(_actdb_store.find_layer(layer, scan).layer_id) u
LEFT JOIN _actdb_store.group_aurocs('known', _actdb_store.find_layer(layer, scan).layer_id, pole, k) s ON s.channel = u.channel
WHERE _actdb_store.check_support(category, c.images_with, c.images_without, min_images)
ORDER BY rank
LIMIT k
