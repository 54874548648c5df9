-- How much of each object a scan's crop showed the model.
--
-- A central crop hides a picture's sides, so a labelled object may be partly or wholly out of view. shown_share is the
-- share of the mask's pixels that were in view, or of the box where there is no mask. view_share is how much of the
-- view the object filled. A box gives way to another source's masks of its category in that image.
-- @param categories VARCHAR[] = []: only objects of these categories
-- @param scan VARCHAR = NULL: the scan; the default or only one if NULL
WITH views AS (
    SELECT v.*, s.name AS scan_name, i.file_name, i.width AS image_width, i.height AS image_height
    FROM range(CASE WHEN _actdb_store.check_scan(scan) = 1 THEN
        _actdb_store.check_categories(categories, _actdb_store.scans_by_name()[concat(scan)].dataset_id)
    END) checked, _actdb_store.scan_images v
    JOIN _actdb_store.scans s USING (scan_id)
    JOIN _actdb_store.image_details i USING (input_key)
    WHERE v.scan_id = _actdb_store.scans_by_name()[concat(scan)].scan_id
), chosen AS NOT MATERIALIZED (
    FROM _actdb_store.best_objects o JOIN views v USING (input_key)
    WHERE coalesce(len(categories), 0) = 0 OR list_contains(_actdb_store.keys_of(categories), lower(o.category))
), masks AS (
    SELECT object_key, sum(
        _actdb_store.overlap(first // image_height, 1, view_x, view_width)
        * _actdb_store.overlap(first % image_height, stop - first, view_y, view_height)
    ) AS shown
    FROM (
        SELECT object_key, image_height, view_x, view_y, view_width, view_height,
            unnest(mask[1:-1:2]) AS first, unnest(mask[2:-1:2]) AS stop
        FROM chosen
    )
    GROUP BY object_key
), measured AS (
    SELECT
        o.* EXCLUDE (mask),
        coalesce(o.mask_pixels, _actdb_store.overlap(o.x, o.width, 0, o.image_width) * _actdb_store.overlap(o.y, o.height, 0, o.image_height)) AS area,
        coalesce(m.shown, _actdb_store.overlap(o.x, o.width, o.view_x, o.view_width) * _actdb_store.overlap(o.y, o.height, o.view_y, o.view_height)) AS shown
    FROM chosen o LEFT JOIN masks m USING (object_key)
)
SELECT
    m.scan_name AS scan, m.input_key AS image_key, m.file_name, m.category, m.is_crowd, m.mask_pixels IS NOT NULL AS has_mask,
    round(m.shown / nullif(m.area, 0), 9) AS shown_share, round(m.shown / (m.view_width * m.view_height), 9) AS view_share,
    s.name AS source, m.object_key
FROM measured m JOIN _actdb_store.label_sources s USING (label_source_id)
ORDER BY m.file_name, m.object_key
