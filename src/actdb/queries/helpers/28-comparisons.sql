-- Each input of one layer beside the same input in another. Both are given as find_layer gives them. Across datasets, inputs
-- are the same if their contents are, and copies are paired off in order.
CREATE OR REPLACE MACRO _actdb_store.same_inputs(one, other) AS TABLE
WITH _actdb_held AS MATERIALIZED (
    SELECT h.layer_id, input_key, i.sha256, row_number() OVER (PARTITION BY h.layer_id, i.sha256 ORDER BY input_key) AS copy
    FROM _actdb_store.layer_inputs h JOIN _actdb_store.inputs i USING (input_key)
    WHERE (one).dataset_id <> (other).dataset_id AND h.layer_id IN ((one).layer_id, (other).layer_id)
), _actdb_same AS MATERIALIZED (
    SELECT input_key, input_key AS other_key
    FROM _actdb_store.layer_inputs a JOIN _actdb_store.layer_inputs b USING (input_key)
    WHERE a.layer_id = (one).layer_id AND b.layer_id = (other).layer_id
    UNION ALL
    SELECT a.input_key, b.input_key FROM _actdb_held a JOIN _actdb_held b USING (sha256, copy)
    WHERE a.layer_id = (one).layer_id AND b.layer_id = (other).layer_id
)
FROM _actdb_same
UNION ALL
SELECT error(concat('These two scans have no ', _actdb_store.input_noun().one, ' in common.')), NULL
FROM (SELECT count(*) AS inputs FROM _actdb_same) WHERE inputs = 0;

-- Each varying unit's strengths on the inputs in the named table, in order of its column `place`, scaled so that a dot
-- product is a correlation. With `key_is_other`, its other_key names the input.
CREATE OR REPLACE MACRO _actdb_store.unit_vectors(pairs, wanted_layer, pole, key_is_other) AS TABLE
SELECT channel, [((x - mean) / norm)::FLOAT FOR x IN strengths] AS vector
FROM (
    SELECT
        channel, list(strength ORDER BY place) AS strengths, avg(strength) AS mean, sqrt(var_pop(strength) * count(*)) AS norm
    FROM (
        SELECT a.channel, s.place, if(lower(pole) = 'max', a.max_value, -a.min_value) AS strength
        FROM _actdb_store.every_peak a JOIN query_table(pairs) s ON a.input_key = if(key_is_other, s.other_key, s.input_key)
        WHERE a.layer_id = wanted_layer
    )
    GROUP BY channel HAVING min(strength) < max(strength)
);
