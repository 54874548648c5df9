-- What changed between two checkpoints: each unit beside itself in another scan, most changed first.
--
-- Images or passages are matched by their contents. change is the root mean square difference of the unit's peak values, in
-- standard deviations. correlation ignores a change of scale or offset, and top_overlap is the share of its top 20 that are the
-- same. Those two are NULL for a unit that varies in only one scan. A unit that varies in neither is left out.
-- @param layer VARCHAR: the layer, such as mixed4e or 4e
-- @param other_scan VARCHAR: the scan of the other checkpoint
-- @param k BIGINT = 20: how many units; NULL for all
-- @param pole VARCHAR = 'max': 'max' for the highest values, 'min' for the lowest
-- @param scan VARCHAR = NULL: the scan; the default or only one if NULL
WITH pairs AS MATERIALIZED (
    SELECT s.*
    FROM range(
        _actdb_store.check_layer(layer, scan) * _actdb_store.check_layer(layer, other_scan) * _actdb_store.check_pole(pole)
        * _actdb_store.check_count('k', k) * _actdb_store.check_that(
            coalesce(_actdb_store.find_layer(layer, scan).channels = _actdb_store.find_layer(layer, other_scan).channels, true),
            'The layer has another width in each scan, so its units are not the same ones. Ask matched_units.'
        )
    ) checked, _actdb_store.same_inputs(_actdb_store.find_layer(layer, scan), _actdb_store.find_layer(layer, other_scan)) s
), compared AS (
    SELECT
        channel, count(*) AS images, avg(own) AS own_mean, avg(other) AS other_mean, min(own) < max(own) AS varies, min(other) < max(other) AS other_varies,
        if(varies AND other_varies, round(corr(own, other), 6), NULL) AS correlation,
        round(sqrt(avg((own::DOUBLE - other) ^ 2) / ((var_pop(own) + var_pop(other)) / 2)), 6) AS change,
        len(list_intersect(arg_max(input_key, (own, input_key), 20), arg_max(input_key, (other, input_key), 20))) / least(images, 20) AS top_overlap
    FROM (
        SELECT
            a.channel, a.input_key, if(lower(pole) = 'max', a.max_value, -a.min_value) AS own, if(lower(pole) = 'max', b.max_value, -b.min_value) AS other
        FROM _actdb_store.every_peak a JOIN pairs s USING (input_key)
        JOIN _actdb_store.every_peak b ON b.channel = a.channel AND b.input_key = s.other_key
        WHERE a.layer_id = _actdb_store.find_layer(layer, scan).layer_id AND b.layer_id = _actdb_store.find_layer(layer, other_scan).layer_id
    )
    GROUP BY channel HAVING varies OR other_varies
)
SELECT
    row_number() OVER (ORDER BY c.change DESC, u.channel) AS rank, u.scan, u.layer, u.channel, c.change, c.correlation,
    if(c.correlation IS NULL, NULL, c.top_overlap) AS top_overlap,
    c.own_mean * if(lower(pole) = 'max', 1, -1) + 0 AS mean_value, c.other_mean * if(lower(pole) = 'max', 1, -1) + 0 AS other_mean_value, c.images, u.note
FROM compared c JOIN _actdb_store.units_of(_actdb_store.find_layer(layer, scan).layer_id) u USING (channel)
ORDER BY rank
LIMIT k
