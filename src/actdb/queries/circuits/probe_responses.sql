-- A unit's mean max and mean min on each category of a probe set, and where those would stand among photographs.
--
-- The probe is the shapes from `actdb ingest shapes`, or any labelled pictures scanned with the same model, as by
-- `actdb ingest images DIR --labels DIR --probe`. max_percentile is the percentage of the scan's images whose max is
-- lower than mean_max, and min_percentile of those whose min is lower than mean_min. So a probe that excites the unit
-- is near 100 in the first, and one that inhibits it is near 0 in the second.
-- @param unit VARCHAR: the unit, such as mixed4e:55 or 4e:55
-- @param probe VARCHAR = NULL: the probe's scan or dataset; if NULL, the only probe set that has this model and layer
-- @param scan VARCHAR = NULL: the scan of photographs; the default or only one if NULL
WITH photographs AS (
    SELECT a.layer_id, a.max_value, a.min_value
    FROM range(
        _actdb_store.check_unit(unit, scan) * _actdb_store.check_probe(_actdb_store.find_unit(unit, scan).layer_id, probe, _actdb_store.scan_of(unit, scan))
    ) checked, _actdb_store.every_peak a
    WHERE a.layer_id = _actdb_store.find_unit(unit, scan).layer_id AND a.channel = _actdb_store.channel_of(unit, scan)
), means AS (
    SELECT layer_id, channel, category, count(*) AS images, avg(max_value) AS mean_max, avg(min_value) AS mean_min
    FROM (
        SELECT a.*, unnest(t.categories) AS category
        FROM _actdb_store.every_peak a JOIN _actdb_store.input_labels t USING (input_key)
        WHERE a.layer_id = _actdb_store.probe_layers()[_actdb_store.find_unit(unit, scan).layer_id][concat(probe)]
            AND a.channel = _actdb_store.channel_of(unit, scan)
    )
    GROUP BY layer_id, channel, category
), placed AS (
    -- Sorting the means in among the photographs counts those below without pairing each with each.
    SELECT
        *, count(category IS NULL OR NULL) OVER () AS photographs,
        count(category IS NULL OR NULL) OVER (ORDER BY mean_max, category NULLS LAST) AS below_max,
        count(category IS NULL OR NULL) OVER (ORDER BY mean_min, category NULLS LAST) AS below_min
    FROM (FROM means UNION ALL BY NAME SELECT max_value AS mean_max, min_value AS mean_min FROM photographs)
)
SELECT
    l.scan, own.scan AS probe, l.layer, m.channel, m.category, m.images,
    m.mean_max, 100 * m.below_max / m.photographs AS max_percentile,
    m.mean_min, 100 * m.below_min / m.photographs AS min_percentile, m.photographs, n.note
FROM placed m
JOIN _actdb_store.layer_details own USING (layer_id)
JOIN _actdb_store.layer_details l ON l.layer_id = (SELECT min(p.layer_id) FROM photographs p)
LEFT JOIN _actdb_store.notes n ON n.model_fingerprint = l.model_fingerprint AND n.layer = l.layer AND n.channel = m.channel
ORDER BY m.mean_max DESC, m.category
