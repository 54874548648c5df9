-- The top few images or passages of each of many units, for a sheet that compares them.
--
-- The columns of top_images or top_passages, with the units in the order given. Ties break by name.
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
), peaks AS NOT MATERIALIZED (
    SELECT
        layer_id, channel, a.input_key, true AS has_peak,
        CASE lower(pole) WHEN 'max' THEN a.max_value ELSE a.min_value END AS value,
        CASE lower(pole) WHEN 'max' THEN a.max_value ELSE -a.min_value END AS strength,
        CASE lower(pole) WHEN 'max' THEN a.max_position ELSE a.min_position END AS position
    FROM _actdb_store.stored_peaks a JOIN (FROM _actdb_store.unit_profiles SEMI JOIN wanted USING (layer_id, channel)) u USING (layer_id, channel)
    WHERE _actdb_store.has_peak(a, u, pole) AND list_contains([_actdb_store.channel_of(name, scan) FOR name IN units], a.channel)
), cutoffs AS MATERIALIZED (
    -- Only the rows that reach a unit's k-th value are joined to their names and sorted.
    SELECT layer_id, channel, list_min(max(strength, k)) AS cutoff FROM peaks GROUP BY layer_id, channel
), top AS MATERIALIZED (
    SELECT row_number() OVER (PARTITION BY w.place ORDER BY p.strength DESC, i.name, input_key) AS rank, w.place, p.*, i.name
    FROM (SELECT peaks.* FROM peaks JOIN cutoffs USING (layer_id, channel) WHERE strength >= cutoff) p
    JOIN wanted w USING (layer_id, channel) JOIN _actdb_store.inputs i USING (input_key)
    QUALIFY rank <= k
)
SELECT
    p.rank, p.scan, p.layer, p.channel, COLUMNS(_actdb_store.input_columns()), lower(pole) AS pole, p.value,
    COLUMNS(_actdb_store.place_columns()), p.categories, p.note
FROM _actdb_store.input_peaks('top') p
ORDER BY p.place, p.rank
