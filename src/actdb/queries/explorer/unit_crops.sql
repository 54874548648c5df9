-- The top few images of each of many units, for a sheet that compares them.
--
-- The columns of top_images, with the units in the order given. Ties break by file name.
-- @param units VARCHAR[]: the units, such as 4e:55,4e:831
-- @param k BIGINT = 4: how many images of each, from 1 to 1000
-- @param pole VARCHAR = 'max': 'max' for the highest values, 'min' for the lowest
-- @param scan VARCHAR = NULL: the scan; the default or only one if NULL
WITH wanted AS MATERIALIZED (
    SELECT _actdb_store.find_unit(unit_name, scan).layer_id AS layer_id, _actdb_store.channel_of(unit_name, scan) AS channel, min(place) AS place
    FROM range(
        coalesce(list_min([_actdb_store.check_unit(u, scan) FOR u IN units]), 1) * _actdb_store.check_pole(pole)
        * CASE WHEN k BETWEEN 1 AND 1000 THEN 1 ELSE error('k must be from 1 to 1000.') END
    ) checked, unnest(units) WITH ORDINALITY given(unit_name, place)
    GROUP BY ALL
), cutoffs AS MATERIALIZED (
    -- Only the rows that reach a unit's k-th value are joined to their file names and sorted.
    SELECT layer_id, channel, list_min(max(CASE lower(pole) WHEN 'max' THEN a.max_value ELSE -a.min_value END, k)) AS cutoff
    FROM _actdb_store.activations a SEMI JOIN wanted w USING (layer_id, channel)
    JOIN _actdb_store.unit_profiles u USING (layer_id, channel)
    WHERE _actdb_store.has_peak(a, u, pole)
    GROUP BY layer_id, channel
), reaching AS MATERIALIZED (
    SELECT
        layer_id, channel, a.image_key,
        CASE lower(pole) WHEN 'max' THEN a.max_value ELSE a.min_value END AS value,
        CASE lower(pole) WHEN 'max' THEN a.max_row ELSE a.min_row END AS peak_row,
        CASE lower(pole) WHEN 'max' THEN a.max_col ELSE a.min_col END AS peak_col,
        CASE lower(pole) WHEN 'max' THEN a.max_value ELSE -a.min_value END AS strength
    FROM _actdb_store.activations a JOIN cutoffs c USING (layer_id, channel)
    WHERE strength >= c.cutoff
), top AS MATERIALIZED (
    SELECT row_number() OVER (PARTITION BY w.place ORDER BY p.strength DESC, i.file_name) AS rank, w.place, p.*, i.file_name
    FROM reaching p JOIN wanted w USING (layer_id, channel) JOIN _actdb_store.images i USING (image_key)
    QUALIFY rank <= k
)
SELECT
    top.rank, l.scan, l.layer, top.channel, top.image_key, top.file_name, lower(pole) AS pole, top.value, top.peak_row, top.peak_col,
    _actdb_store.pixel_x(l, v, top.peak_col) AS peak_x, _actdb_store.pixel_y(l, v, top.peak_row) AS peak_y, t.categories, n.note
FROM top
JOIN _actdb_store.layer_details l ON l.layer_id = top.layer_id
JOIN _actdb_store.scan_images v ON v.scan_id = l.scan_id AND v.image_key = top.image_key
LEFT JOIN _actdb_store.image_labels t ON t.image_key = top.image_key
LEFT JOIN _actdb_store.notes n ON n.model_fingerprint = l.model_fingerprint AND n.layer = l.layer AND n.channel = top.channel
ORDER BY top.place, top.rank
