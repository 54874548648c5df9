-- Each unit of a layer with its best partner in another scan, best matches first.
--
-- correlation is Pearson's r of the two units' peak values, on images or passages that are matched by their contents.
-- chance_correlation is the best that any unit reaches with the images out of step. same_place is the share of the unit's top
-- 20 in which the partner peaks in the same place, and chance_same_place is that for peaks in different images. The two
-- layers' widths may multiply to 40 million.
-- @param layer VARCHAR: the layer, such as mixed4e or 4e
-- @param other_scan VARCHAR: the scan to search
-- @param other_layer VARCHAR = NULL: the layer to search; one of the same name if NULL
-- @param k BIGINT = NULL: how many units; NULL for all
-- @param pole VARCHAR = 'max': 'max' for the highest values, 'min' for the lowest
-- @param sample BIGINT = 1000: the most images to compare on, since the time grows with them; NULL for all
-- @param scan VARCHAR = NULL: the scan; the default or only one if NULL
WITH pairs AS MATERIALIZED (
    SELECT s.*, row_number() OVER (ORDER BY hash(i.sha256), input_key) AS place
    FROM range(
        _actdb_store.check_layer(layer, scan) * _actdb_store.check_layer(coalesce(other_layer, layer), other_scan)
        * _actdb_store.check_pole(pole) * _actdb_store.check_count('k', k) * _actdb_store.check_count('sample', "sample")
        * _actdb_store.check_that(
            coalesce(_actdb_store.find_layer(layer, scan).channels::BIGINT * _actdb_store.find_layer(coalesce(other_layer, layer), other_scan).channels <= 4e7, true),
            'These layers are too wide to match whole. Ask similar_units for one unit.'
        )
    ) checked, _actdb_store.same_inputs(_actdb_store.find_layer(layer, scan), _actdb_store.find_layer(coalesce(other_layer, layer), other_scan)) s
    JOIN _actdb_store.inputs i USING (input_key)
    QUALIFY coalesce(place <= "sample", true)
), best AS MATERIALIZED (
    SELECT
        a.channel, max((round(list_dot_product(a.vector, b.vector)::DOUBLE, 5), -b.channel)) AS found,
        found[1] AS correlation, -found[2] AS other_channel, round(max(list_dot_product(a.shifted, b.vector))::DOUBLE, 5) AS chance_correlation
    FROM (
        SELECT *, list_concat(vector[len(vector) // 2 + 1:], vector[:len(vector) // 2]) AS shifted
        FROM _actdb_store.unit_vectors('pairs', _actdb_store.find_layer(layer, scan).layer_id, pole, false)
    ) a, _actdb_store.unit_vectors('pairs', _actdb_store.find_layer(coalesce(other_layer, layer), other_scan).layer_id, pole, true) b
    GROUP BY a.channel
), tops AS MATERIALIZED (
    SELECT p.layer_id, p.channel, input_key, p.position, s.other_key, row_number() OVER (PARTITION BY p.channel ORDER BY p.strength DESC, input_key) AS turn
    FROM _actdb_store.layer_peaks(_actdb_store.find_layer(layer, scan).layer_id, pole) p JOIN pairs s USING (input_key)
    WHERE p.has_peak QUALIFY turn <= 20
), partners AS MATERIALIZED (
    SELECT p.layer_id, t.channel, p.input_key, if(p.has_peak, p.position, NULL) AS position, t.turn
    FROM tops t JOIN best b USING (channel)
    JOIN _actdb_store.layer_peaks(_actdb_store.find_layer(coalesce(other_layer, layer), other_scan).layer_id, pole) p ON p.channel = b.other_channel AND p.input_key = t.other_key
), spots AS MATERIALIZED (FROM _actdb_store.peak_spots('tops')), places AS (
    SELECT
        channel, count(*) FILTER (is_near AND a.turn = b.turn) / nullif(count(DISTINCT a.turn) FILTER (a.x IS NOT NULL), 0) AS same_place,
        avg(coalesce(is_near, false)::INTEGER) FILTER (a.turn <> b.turn AND a.x IS NOT NULL) AS chance_same_place
    FROM spots a LEFT JOIN _actdb_store.peak_spots('partners') b USING (channel),
        LATERAL (SELECT if(a.x + b.x IS NULL, NULL, greatest(abs(a.x - b.x), abs(a.y - b.y)) <= greatest(a.reach, b.reach)) AS is_near)
    GROUP BY channel
)
SELECT
    row_number() OVER (ORDER BY b.correlation DESC, u.channel) AS rank, u.scan, u.layer, u.channel,
    concat(o.layer, ':', o.channel) AS partner, o.scan AS partner_scan, b.correlation, b.chance_correlation,
    if(o.centres = 'none', NULL, p.same_place) AS same_place, if(o.centres = 'none', NULL, p.chance_same_place) AS chance_same_place,
    (SELECT count(*) FROM pairs) AS images, u.note, o.note AS partner_note
FROM best b JOIN _actdb_store.units_of(_actdb_store.find_layer(layer, scan).layer_id) u USING (channel)
JOIN _actdb_store.units_of(_actdb_store.find_layer(coalesce(other_layer, layer), other_scan).layer_id) o ON o.channel = b.other_channel
LEFT JOIN places p ON p.channel = b.channel
ORDER BY rank
LIMIT k
