-- The images known to hold no cat that drive a unit furthest.
--
-- The same as top_images with excluding := ['cat'].
-- @param unit VARCHAR: the unit, such as mixed4e:55 or 4e:55
-- @param k BIGINT = 40: how many images; NULL for all
-- @param pole VARCHAR = 'max': 'max' for the highest values, 'min' for the lowest
-- @param scan VARCHAR = NULL: the scan; the default or only one if NULL
FROM _actdb_store.image_ranking(unit, k, pole, []::VARCHAR[], ['cat'], scan)
