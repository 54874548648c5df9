-- The images or passages most like a given one, on chosen channels of a layer.
--
-- Each channel's peak values are first put in standard deviations from its mean. distance is then the root mean square
-- difference from the given image, and cosine the agreement in pattern whatever the strength. The unit and peak in each
-- row are those that the two images share most strongly.
-- @param image VARCHAR: the image's file_name or image_key, or a passage_key
-- @param layer VARCHAR: the layer, such as mixed4e or 4e
-- @param channels BIGINT[] = []: the channels to compare on; all if empty
-- @param k BIGINT = 40: how many images; NULL for all
-- @param measure VARCHAR = NULL: what to rank by, 'cosine' or 'distance'; if NULL, cosine for all channels and distance for chosen ones
-- @param pole VARCHAR = 'max': 'max' for the highest values, 'min' for the lowest
-- @param scan VARCHAR = NULL: the scan; the default or only one if NULL
WITH wanted AS MATERIALIZED (FROM _actdb_store.find_input(image, _actdb_store.find_layer(layer, scan).layer_id)), chosen AS (
    FROM _actdb_store.unit_scales(_actdb_store.find_layer(layer, scan).layer_id, pole) s
    WHERE coalesce(len(channels), 0) = 0 OR list_contains(channels, s.channel)
), given AS MATERIALIZED (
    -- z_silent is what an input has where it has no row.
    SELECT
        s.channel, s.centre, s.spread, coalesce(p.has_peak, false) AS has_peak, (coalesce(p.strength, 0) - s.centre) / s.spread AS z,
        if(s.floor_value = 0, -s.centre / s.spread, 0) AS z_silent
    FROM chosen s LEFT JOIN (
        FROM _actdb_store.layer_peaks(_actdb_store.find_layer(layer, scan).layer_id, pole) SEMI JOIN wanted USING (input_key)
    ) p USING (channel)
    UNION ALL BY NAME
    SELECT error('The channels to compare on have the same value in every image.')::INTEGER AS channel
    FROM (SELECT count(*) AS varying FROM chosen) WHERE varying = 0
), sums AS (
    -- Each sum starts from that of an input with no rows, and each row adds the difference that it makes.
    SELECT input_key, coalesce(s.products, 0) + g.products AS products, coalesce(s.squares, 0) + g.squares AS squares, g.given_squares, g.units
    FROM (SELECT sum(z_silent * z) AS products, sum(z_silent ^ 2) AS squares, sum(z ^ 2) AS given_squares, count(channel) AS units FROM given) g
    CROSS JOIN _actdb_store.layer_inputs h
    LEFT JOIN (
        SELECT input_key, sum((own - z_silent) * z) AS products, sum(own * own - z_silent * z_silent) AS squares
        FROM (
            SELECT p.input_key, (p.strength - g.centre) / g.spread AS own, g.z, g.z_silent
            FROM _actdb_store.layer_peaks(_actdb_store.find_layer(layer, scan).layer_id, pole) p JOIN given g USING (channel)
        )
        GROUP BY input_key
    ) s USING (input_key)
    WHERE h.layer_id = _actdb_store.find_layer(layer, scan).layer_id AND input_key <> (FROM wanted)
), top AS MATERIALIZED (
    -- Rounded, since threads add in any order and ties must be repeatable.
    SELECT
        input_key, i.name, round(sqrt(greatest(c.squares - 2 * c.products + c.given_squares, 0) / c.units), 6) AS distance,
        round(c.products / nullif(sqrt(greatest(c.squares, 0) * c.given_squares), 0), 6) AS cosine,
        row_number() OVER (ORDER BY if(coalesce(lower(measure) = 'distance', len(channels) > 0), distance, -cosine), i.name, input_key) AS rank
    FROM sums c JOIN _actdb_store.inputs i USING (input_key)
    QUALIFY coalesce(rank <= k, true)
), shared AS MATERIALIZED (
    SELECT top.*, _actdb_store.find_layer(layer, scan).layer_id AS layer_id, unnest(s.best)
    FROM top JOIN (
        SELECT input_key, arg_max(
            {channel: channel, has_peak: coalesce(p.has_peak, false), value: coalesce(p.value, 0), position: p.position},
            (coalesce(p.has_peak, false) AND g.has_peak, least((coalesce(p.strength, 0) - g.centre) / g.spread, g.z), -channel)
        ) AS best
        FROM top CROSS JOIN given g LEFT JOIN (
            FROM _actdb_store.layer_peaks(_actdb_store.find_layer(layer, scan).layer_id, pole) SEMI JOIN top USING (input_key)
        ) p USING (input_key, channel)
        GROUP BY input_key
    ) s USING (input_key)
)
SELECT
    p.rank, p.scan, p.layer, p.channel, COLUMNS(_actdb_store.input_columns()), p.cosine, p.distance, lower(pole) AS pole,
    p.value, COLUMNS(_actdb_store.place_columns()), p.categories, p.note
FROM range(
    _actdb_store.check_layer(layer, scan) * _actdb_store.check_pole(pole) * _actdb_store.check_count('k', k)
    * _actdb_store.check_that(coalesce(lower(measure), 'cosine') IN ('cosine', 'distance'), concat('measure is ''cosine'' or ''distance'', not ''', measure, '''.'))
    * _actdb_store.check_that(
        coalesce(list_min(channels) >= 0 AND list_max(channels) < _actdb_store.find_layer(layer, scan).channels, true),
        concat('Unknown channel. ', layer, ' has channels 0 to ', _actdb_store.find_layer(layer, scan).channels - 1, '.')
    )
) checked, _actdb_store.input_peaks('shared') p
ORDER BY p.rank
