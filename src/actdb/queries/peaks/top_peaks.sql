-- The images or passages that drive a unit furthest, keeping peaks that lie on some categories or off them.
--
-- A cat in the picture does not mean that the unit fired on the cat. A peak is on an object if the pixel at its cell's
-- centre is in the object's mask, or in its box where there is no mask. It is off a category only where that is known:
-- the image was checked for the category, and every instance has a box or mask. In text, a peak is on a span if its
-- token shares a character with it. The columns are those of top_images or top_passages.
-- @param unit VARCHAR: the unit, such as mixed4e:55 or 4e:55
-- @param peak_on VARCHAR[] = []: keep peaks that lie on any of these categories
-- @param peak_off VARCHAR[] = []: keep peaks known to lie on none of these categories
-- @param k BIGINT = 40: how many images; NULL for all
-- @param pole VARCHAR = 'max': 'max' for the highest values, 'min' for the lowest
-- @param containing VARCHAR[] = []: keep images with any of these categories
-- @param excluding VARCHAR[] = []: drop images with any of these categories
-- @param scan VARCHAR = NULL: the scan; the default or only one if NULL
WITH peaks AS MATERIALIZED (
    SELECT p.*
    FROM range(CASE WHEN _actdb_store.find_unit(unit, scan) IS NULL THEN 1 ELSE
        _actdb_store.check_count('k', k)
        * _actdb_store.check_regions(list_concat(peak_on, peak_off), _actdb_store.find_unit(unit, scan).dataset_id)
    END) checked, _actdb_store.filtered_peaks(unit, pole, containing, excluding, scan) p
    WHERE p.has_peak
), under AS MATERIALIZED (
    SELECT p.input_key, lower(o.category) AS category_key
    FROM peaks p JOIN _actdb_store.regions_on_grid(_actdb_store.find_unit(unit, scan).layer_id) o USING (input_key)
    WHERE list_contains(_actdb_store.keys_of(list_concat(peak_on, peak_off)), lower(o.category)) AND _actdb_store.is_under(o, p)
), kept AS MATERIALIZED (
    FROM peaks p
    ANTI JOIN (
        SELECT input_key FROM _actdb_store.inputs_unlocated(_actdb_store.find_unit(unit, scan).dataset_id, _actdb_store.keys_of(peak_off))
        WHERE len(peak_off) > 0
        UNION ALL
        SELECT u.input_key FROM under u WHERE list_contains(_actdb_store.keys_of(peak_off), u.category_key)
    ) dropped USING (input_key)
    WHERE coalesce(len(peak_on), 0) = 0
        OR p.input_key IN (SELECT u.input_key FROM under u WHERE list_contains(_actdb_store.keys_of(peak_on), u.category_key))
), top AS MATERIALIZED (FROM _actdb_store.strongest('kept', k))
FROM _actdb_store.described_peaks('top', pole) ORDER BY rank
