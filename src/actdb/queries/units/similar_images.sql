-- The images most like a given one, on chosen channels of a layer.
--
-- Each channel's peak values are first put in standard deviations from its mean. distance is then the root mean square
-- difference from the given image, and cosine the agreement in pattern whatever the strength. The unit and peak in each
-- row are those that the two images share most strongly.
-- @param image VARCHAR: the image's file_name or image_key
-- @param layer VARCHAR: the layer, such as mixed4e or 4e
-- @param channels BIGINT[] = []: the channels to compare on; all if empty
-- @param k BIGINT = 40: how many images; NULL for all
-- @param measure VARCHAR = NULL: what to rank by, 'cosine' or 'distance'; if NULL, cosine for all channels and distance for chosen ones
-- @param pole VARCHAR = 'max': 'max' for the highest values, 'min' for the lowest
-- @param scan VARCHAR = NULL: the scan; the default or only one if NULL
WITH chosen AS (
    FROM _actdb_store.unit_scales(_actdb_store.find_layer(layer, scan).layer_id, pole) s
    WHERE coalesce(len(channels), 0) = 0 OR list_contains(channels, s.channel)
), given AS (
    SELECT s.*, p.image_key, p.has_peak, (p.strength - s.centre) / s.spread AS z
    FROM _actdb_store.layer_peaks(_actdb_store.find_layer(layer, scan).layer_id, pole) p JOIN chosen s USING (channel)
    WHERE p.image_key = (FROM _actdb_store.find_image(image, _actdb_store.find_layer(layer, scan).layer_id))
    UNION ALL BY NAME
    SELECT error('The channels to compare on have the same value in every image.')::INTEGER AS channel
    FROM (SELECT count(*) AS varying FROM chosen) WHERE varying = 0
), compared AS (
    -- Rounded, since threads add in any order and ties must be repeatable.
    SELECT
        s.image_key, round(sqrt(avg((s.z - s.given_z) * (s.z - s.given_z))), 6) AS distance,
        round(sum(s.z * s.given_z) / nullif(sqrt(sum(s.z * s.z) * sum(s.given_z * s.given_z)), 0), 6) AS cosine
    FROM (
        SELECT p.image_key, (p.strength - g.centre) / g.spread AS z, g.z AS given_z
        FROM _actdb_store.layer_peaks(_actdb_store.find_layer(layer, scan).layer_id, pole) p JOIN given g USING (channel)
        WHERE p.image_key <> g.image_key
    ) s
    GROUP BY s.image_key
), top AS (
    SELECT c.*, i.file_name, row_number() OVER (
        ORDER BY CASE WHEN coalesce(lower(measure) = 'distance', len(channels) > 0) THEN c.distance ELSE -c.cosine END, i.file_name
    ) AS rank
    FROM compared c JOIN _actdb_store.images i USING (image_key)
    QUALIFY coalesce(rank <= k, true)
), shared AS (
    SELECT unnest(arg_max(p, (p.has_peak AND g.has_peak, least((p.strength - g.centre) / g.spread, g.z), -p.channel)))
    FROM (FROM _actdb_store.layer_peaks(_actdb_store.find_layer(layer, scan).layer_id, pole) SEMI JOIN top USING (image_key)) p
    JOIN given g USING (channel)
    GROUP BY p.image_key
)
SELECT
    top.rank, u.scan, u.layer, u.channel, top.image_key, top.file_name, top.cosine, top.distance, lower(pole) AS pole,
    s.value, s.peak_row, s.peak_col, _actdb_store.pixel_x(u, v, s.peak_col) AS peak_x, _actdb_store.pixel_y(u, v, s.peak_row) AS peak_y,
    t.categories, u.note
FROM range(
    _actdb_store.check_layer(layer, scan) * _actdb_store.check_pole(pole) * _actdb_store.check_count('k', k)
    * _actdb_store.check_that(coalesce(lower(measure), 'cosine') IN ('cosine', 'distance'), concat('measure is ''cosine'' or ''distance'', not ''', measure, '''.'))
    * _actdb_store.check_that(
        coalesce(list_min(channels) >= 0 AND list_max(channels) < _actdb_store.find_layer(layer, scan).channels, true),
        concat('Unknown channel. ', layer, ' has channels 0 to ', _actdb_store.find_layer(layer, scan).channels - 1, '.')
    )
) checked, top
JOIN (SELECT * REPLACE (if(has_peak, peak_row, NULL) AS peak_row, if(has_peak, peak_col, NULL) AS peak_col) FROM shared) s
    ON s.image_key = top.image_key
JOIN _actdb_store.units_of(_actdb_store.find_layer(layer, scan).layer_id) u ON u.channel = s.channel
JOIN _actdb_store.scan_images v ON v.scan_id = u.scan_id AND v.image_key = top.image_key
LEFT JOIN _actdb_store.image_labels t ON t.image_key = top.image_key
ORDER BY top.rank
