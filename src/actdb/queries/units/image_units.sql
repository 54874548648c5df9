-- The units that one image drives furthest for their own range. As a sheet, it shows where each one peaked.
--
-- z_score is how many standard deviations the image's value lies beyond the unit's mean over all images, towards the
-- pole. image_rank is the image's place among them: 1 if none drives the unit further. A unit with no peak there is left out.
-- @param image VARCHAR: the image's file_name or image_key
-- @param layer VARCHAR: the layer, such as mixed4e or 4e
-- @param k BIGINT = 24: how many units; NULL for all
-- @param pole VARCHAR = 'max': 'max' for the highest values, 'min' for the lowest
-- @param scan VARCHAR = NULL: the scan; the default or only one if NULL
WITH top AS (
    SELECT p.*, s.images, (p.strength - s.centre) / s.spread AS z_score
    FROM _actdb_store.layer_peaks(_actdb_store.find_layer(layer, scan).layer_id, pole) p
    JOIN _actdb_store.unit_scales(_actdb_store.find_layer(layer, scan).layer_id, pole) s USING (channel)
    WHERE p.has_peak AND p.image_key = (FROM _actdb_store.find_image(image, _actdb_store.find_layer(layer, scan).layer_id))
    ORDER BY z_score DESC, p.channel
    LIMIT k
), places AS (
    SELECT p.channel, 1 + count(*) FILTER (p.strength > top.strength) AS image_rank
    FROM _actdb_store.layer_peaks(_actdb_store.find_layer(layer, scan).layer_id, pole) p
    JOIN top USING (channel) GROUP BY p.channel
)
SELECT
    row_number() OVER (ORDER BY top.z_score DESC, top.channel) AS rank, u.scan, u.layer, u.channel, top.image_key, i.file_name,
    lower(pole) AS pole, top.value, top.z_score, places.image_rank, top.images, top.peak_row, top.peak_col,
    _actdb_store.pixel_x(u, v, top.peak_col) AS peak_x, _actdb_store.pixel_y(u, v, top.peak_row) AS peak_y, u.note
FROM range(_actdb_store.check_layer(layer, scan) * _actdb_store.check_pole(pole) * _actdb_store.check_count('k', k)) checked, top
JOIN places ON places.channel = top.channel
JOIN _actdb_store.units_of(_actdb_store.find_layer(layer, scan).layer_id) u ON u.channel = top.channel
JOIN _actdb_store.images i ON i.image_key = top.image_key
JOIN _actdb_store.scan_images v ON v.scan_id = u.scan_id AND v.image_key = top.image_key
ORDER BY rank
