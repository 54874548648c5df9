-- The units that one image or passage drives furthest for their own range. As a sheet, it shows where each one peaked.
--
-- z_score is how many standard deviations the image's value lies beyond the unit's mean over all images, towards the
-- pole. image_rank is the image's place among them: 1 if none drives the unit further. A unit with no peak there is left out.
-- @param image VARCHAR: the image's file_name or image_key, or a passage_key
-- @param layer VARCHAR: the layer, such as mixed4e or 4e
-- @param k BIGINT = 24: how many units; NULL for all
-- @param pole VARCHAR = 'max': 'max' for the highest values, 'min' for the lowest
-- @param scan VARCHAR = NULL: the scan; the default or only one if NULL
WITH top AS MATERIALIZED (
    SELECT p.*, s.inputs AS images, (p.strength - s.centre) / s.spread AS z_score
    FROM _actdb_store.layer_peaks(_actdb_store.find_layer(layer, scan).layer_id, pole) p
    JOIN _actdb_store.unit_scales(_actdb_store.find_layer(layer, scan).layer_id, pole) s USING (channel)
    WHERE p.has_peak AND p.input_key = (FROM _actdb_store.find_input(image, _actdb_store.find_layer(layer, scan).layer_id))
    ORDER BY z_score DESC, p.channel
    LIMIT k
), places AS (
    SELECT p.channel, 1 + count(*) FILTER (p.strength > top.strength) + if(top.strength < 0, top.images - count(*), 0) AS image_rank
    FROM _actdb_store.layer_peaks(_actdb_store.find_layer(layer, scan).layer_id, pole) p
    JOIN top USING (channel) GROUP BY p.channel, top.strength, top.images
), ranked AS MATERIALIZED (
    SELECT row_number() OVER (ORDER BY top.z_score DESC, channel) AS rank, top.*, places.image_rank, i.name
    FROM top JOIN places USING (channel) JOIN _actdb_store.inputs i USING (input_key)
)
SELECT
    p.rank, p.scan, p.layer, p.channel, COLUMNS(_actdb_store.input_columns()), lower(pole) AS pole, p.value, p.z_score, p.image_rank, p.images,
    COLUMNS(_actdb_store.place_columns()), p.note
FROM range(_actdb_store.check_layer(layer, scan) * _actdb_store.check_pole(pole) * _actdb_store.check_count('k', k)) checked,
    _actdb_store.input_peaks('ranked') p
ORDER BY p.rank
