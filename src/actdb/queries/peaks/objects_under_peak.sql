-- The objects at the centre pixel of a unit's peak, in each of its top images.
--
-- The columns of top_images, then one object a row, smallest first. found is 'mask' or 'box' by what holds the pixel.
-- An image with no object there has one row: found is 'nothing' if all that it is labelled with lies elsewhere, and
-- 'unknown' if it is unlabelled or has a label with no place.
-- @param unit VARCHAR: the unit, such as mixed4e:55 or 4e:55
-- @param k BIGINT = 40: how many images; NULL for all
-- @param pole VARCHAR = 'max': 'max' for the highest values, 'min' for the lowest
-- @param containing VARCHAR[] = []: keep images with any of these categories
-- @param excluding VARCHAR[] = []: drop images with any of these categories
-- @param scan VARCHAR = NULL: the scan; the default or only one if NULL
WITH top AS (FROM _actdb_store.ranking(unit, k, pole, containing, excluding, scan)),
under AS (
    SELECT o.*, s.name AS source
    FROM top p JOIN _actdb_store.objects_on_grid(_actdb_store.find_unit(unit, scan).layer_id) o USING (image_key)
    JOIN _actdb_store.label_sources s USING (label_source_id)
    WHERE _actdb_store.is_under(o, p)
)
SELECT
    top.rank, top.scan, top.layer, top.channel, top.image_key, top.file_name, top.pole, top.value, top.peak_row, top.peak_col,
    top.peak_x, top.peak_y, top.categories,
    CASE
        WHEN o.mask_pixels IS NOT NULL THEN 'mask'
        WHEN o.object_key IS NOT NULL THEN 'box'
        WHEN top.categories IS NULL OR top.image_key IN (SELECT image_key FROM _actdb_store.unlocated_labels) THEN 'unknown'
        ELSE 'nothing'
    END AS found,
    o.category, o.is_crowd, o.x, o.y, o.width, o.height, o.source, o.object_key, n.note
FROM top LEFT JOIN under o USING (image_key)
JOIN _actdb_store.layer_details l ON l.layer_id = _actdb_store.find_unit(unit, scan).layer_id
LEFT JOIN _actdb_store.notes n ON n.model_fingerprint = l.model_fingerprint AND n.layer = l.layer AND n.channel = _actdb_store.channel_of(unit, scan)
ORDER BY top.rank, coalesce(o.mask_pixels, o.width * o.height), o.object_key
