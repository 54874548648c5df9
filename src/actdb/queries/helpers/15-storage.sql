-- Only this file knows whether a layer is stored densely or sparsely.

-- Every column is qualified, or a macro that reads these views could not have a parameter of the same name.

-- A sparse unit's rows as a dense one would have them, for the inputs in which it is not silent. The tiny factor makes
-- the first position win a tie.
CREATE OR REPLACE VIEW _actdb_store.sparse_peaks AS
SELECT
    n.layer_id, n.channel, n.input_key, n.highest AS max_value, n.max_position,
    if(n.nonzeros = h.positions, n.lowest, 0) AS min_value, if(n.nonzeros = h.positions, n.min_position, NULL) AS min_position,
    (n.total / h.positions)::FLOAT AS mean_value
FROM (
    SELECT
        z.layer_id, z.channel, z.input_key, count(*) AS nonzeros, sum(z.value) AS total,
        max(z.value) AS highest, arg_max(z.position, z.value * (1 - z.position * 1e-15)) AS max_position,
        min(z.value) AS lowest, arg_min(z.position, z.value * (1 + z.position * 1e-15)) AS min_position
    FROM _actdb_store.nonzeros z GROUP BY z.layer_id, z.channel, z.input_key
) n JOIN _actdb_store.layer_inputs h USING (layer_id, input_key);

-- Any input of a layer that has no row here for a unit is one in which that unit is 0 throughout.
CREATE OR REPLACE VIEW _actdb_store.stored_peaks AS FROM _actdb_store.peaks UNION ALL BY NAME FROM _actdb_store.sparse_peaks;

-- A row for every unit and input. For a whole sparse layer that is mostly zeros, so ask for few units or few inputs.
CREATE OR REPLACE VIEW _actdb_store.every_peak AS
FROM _actdb_store.peaks
UNION ALL BY NAME
SELECT
    l.layer_id, u.channel, h.input_key, coalesce(s.max_value, 0) AS max_value, s.max_position,
    coalesce(s.min_value, 0) AS min_value, s.min_position, coalesce(s.mean_value, 0) AS mean_value
FROM _actdb_store.layers l JOIN _actdb_store.unit_profiles u USING (layer_id) JOIN _actdb_store.layer_inputs h USING (layer_id)
LEFT JOIN _actdb_store.sparse_peaks s ON s.layer_id = l.layer_id AND s.channel = u.channel AND s.input_key = h.input_key
WHERE l.storage = 'nonzeros';

-- The map of each layer_id, channel and input_key in the named table that has one: a list of the unit's value at each
-- position. `error` is how far a value may be from the true one.
CREATE OR REPLACE MACRO _actdb_store.maps_of(wanted) AS TABLE
SELECT
    layer_id, channel, input_key, ((m.max_value::DOUBLE - m.min_value) / 510)::FLOAT AS error,
    [
        (m.min_value + ('0x' || hex(m.levels[n:n]))::INTEGER * (m.max_value::DOUBLE - m.min_value) / 255)::FLOAT
        FOR n IN generate_series(1, octet_length(m.levels))
    ] AS map
FROM (
    SELECT DISTINCT ON (layer_id, channel, input_key) * FROM (
        SELECT layer_id, channel, input_key, p.max_value, p.min_value, b.levels
        FROM (FROM _actdb_store.maps SEMI JOIN query_table(wanted) USING (layer_id, channel, input_key)) b
        JOIN (FROM _actdb_store.peaks SEMI JOIN query_table(wanted) USING (layer_id, channel, input_key)) p USING (layer_id, channel, input_key)
        UNION ALL
        FROM _actdb_store.top_maps SEMI JOIN query_table(wanted) USING (layer_id, channel, input_key)
    )
) m
UNION ALL
SELECT layer_id, channel, input_key, 0, list(coalesce(n.value, 0) ORDER BY position)
FROM (
    SELECT layer_id, w.channel, input_key, unnest(range(h.positions)) AS position
    FROM (SELECT DISTINCT layer_id, channel, input_key FROM query_table(wanted)) w
    JOIN _actdb_store.layers l USING (layer_id) JOIN _actdb_store.layer_inputs h USING (layer_id, input_key)
    WHERE l.storage = 'nonzeros'
)
LEFT JOIN (FROM _actdb_store.nonzeros SEMI JOIN query_table(wanted) USING (layer_id, channel, input_key)) n USING (layer_id, channel, input_key, position)
GROUP BY layer_id, channel, input_key;

-- For each unit of a sparse layer, the number of positions at which both it and a given unit are not 0.
CREATE OR REPLACE MACRO _actdb_store.positions_shared(given_layer, given_channel, other_layer) AS TABLE
SELECT n.channel, count(*) AS together
FROM _actdb_store.nonzeros n
SEMI JOIN (FROM _actdb_store.nonzeros WHERE layer_id = given_layer AND channel = given_channel) USING (input_key, position)
WHERE n.layer_id = other_layer
GROUP BY n.channel;

-- Both are values of the constant layer_contents.
CREATE OR REPLACE MACRO _actdb_store.check_sparse_pair(one, other) AS CASE
    WHEN one.storage <> 'nonzeros' OR other.storage <> 'nonzeros'
        THEN error('This query is for the features of SAEs. For other units, ask similar_units.')
    WHEN one.grid <> other.grid THEN error('These two layers have different grids, so they have no position in common.')
    ELSE 1
END;
