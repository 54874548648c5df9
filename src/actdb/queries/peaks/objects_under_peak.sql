-- The objects at the centre pixel of a unit's peak, in each of its top images, or the spans at its token.
--
-- The columns of top_images, then one object a row, smallest first. found is 'mask' or 'box' by what holds the pixel.
-- An image with no object there has one row: found is 'nothing' if all that it is labelled with lies elsewhere, and
-- 'unknown' if it is unlabelled or has a label with no place. In text, found is 'span', 'nothing' if the passage's
-- spans all lie elsewhere, and 'unknown' if it has none.
-- @param unit VARCHAR: the unit, such as mixed4e:55 or 4e:55
-- @param k BIGINT = 40: how many images; NULL for all
-- @param pole VARCHAR = 'max': 'max' for the highest values, 'min' for the lowest
-- @param containing VARCHAR[] = []: keep images with any of these categories
-- @param excluding VARCHAR[] = []: drop images with any of these categories
-- @param scan VARCHAR = NULL: the scan; the default or only one if NULL
WITH top AS MATERIALIZED (FROM _actdb_store.ranking(unit, k, pole, containing, excluding, scan)), regions AS MATERIALIZED (
    SELECT p.input_key, o.region_key, _actdb_store.is_under(o, p) AS is_under
    FROM top p JOIN _actdb_store.regions_on_grid(_actdb_store.find_unit(unit, scan).layer_id) o USING (input_key)
), under AS (
    SELECT
        r.input_key, r.region_key, if(o.mask_pixels IS NULL, 'box', 'mask') AS shape, coalesce(o.mask_pixels, o.width * o.height) AS size,
        o.category, o.is_crowd, o.x, o.y, o.width, o.height, s.name AS source, o.object_key
    FROM regions r JOIN _actdb_store.objects o ON o.object_key = r.region_key JOIN _actdb_store.label_sources s USING (label_source_id)
    WHERE r.is_under
    UNION ALL BY NAME
    SELECT
        r.input_key, r.region_key, 'span' AS shape, o.char_end - o.char_start AS size,
        o.category, o.char_start AS span_start, o.char_end AS span_end, s.name AS span_source
    FROM regions r JOIN _actdb_store.spans o ON o.span_key = r.region_key JOIN _actdb_store.label_sources s USING (label_source_id)
    WHERE r.is_under
)
SELECT
    p.rank, p.scan, p.layer, p.channel, COLUMNS(_actdb_store.input_columns()), lower(pole) AS pole, p.value,
    COLUMNS(_actdb_store.place_columns()), p.categories,
    coalesce(o.shape, CASE
        WHEN p.passage_key IS NOT NULL THEN if(p.input_key IN (SELECT input_key FROM regions), 'nothing', 'unknown')
        WHEN p.categories IS NULL OR p.input_key IN (SELECT input_key FROM _actdb_store.unlocated_labels) THEN 'unknown'
        ELSE 'nothing'
    END) AS found,
    o.category, COLUMNS(_actdb_store.region_columns()), p.note
FROM _actdb_store.input_peaks('top') p LEFT JOIN under o USING (input_key)
ORDER BY p.rank, o.size, o.region_key
