-- Only this file knows whether a layer is stored densely or sparsely.

-- A sparse unit's rows as a dense one would have them, for the inputs in which it is not silent. The tiny factor makes
-- the first position win a tie.
CREATE OR REPLACE VIEW _actdb_store.sparse_peaks AS
SELECT
    layer_id, channel, input_key, n.highest AS max_value, n.max_position,
    if(n.nonzeros = h.positions, n.lowest, 0) AS min_value, if(n.nonzeros = h.positions, n.min_position, NULL) AS min_position,
    (n.total / h.positions)::FLOAT AS mean_value
FROM (
    SELECT
        layer_id, channel, input_key, count(*) AS nonzeros, sum(value) AS total,
        max(value) AS highest, arg_max(position, value * (1 - position * 1e-15)) AS max_position,
        min(value) AS lowest, arg_min(position, value * (1 + position * 1e-15)) AS min_position
    FROM _actdb_store.nonzeros GROUP BY layer_id, channel, input_key
) n JOIN _actdb_store.layer_inputs h USING (layer_id, input_key);

-- Any input of a layer that has no row here for a unit is one in which that unit is 0 throughout.
CREATE OR REPLACE VIEW _actdb_store.stored_peaks AS FROM _actdb_store.peaks UNION ALL BY NAME FROM _actdb_store.sparse_peaks;

-- A row for every unit and input. For a whole sparse layer that is mostly zeros, so ask for few units or few inputs.
CREATE OR REPLACE VIEW _actdb_store.every_peak AS
FROM _actdb_store.peaks
UNION ALL BY NAME
SELECT
    layer_id, channel, input_key, coalesce(s.max_value, 0) AS max_value, s.max_position,
    coalesce(s.min_value, 0) AS min_value, s.min_position, coalesce(s.mean_value, 0) AS mean_value
FROM _actdb_store.layers l JOIN _actdb_store.unit_profiles u USING (layer_id) JOIN _actdb_store.layer_inputs h USING (layer_id)
LEFT JOIN _actdb_store.sparse_peaks s USING (layer_id, channel, input_key)
WHERE l.storage = 'nonzeros';

-- A unit's value at each position of an input, wherever that was kept. `error` is how far a value may be from the true one.
CREATE OR REPLACE VIEW _actdb_store.map_values AS
SELECT
    layer_id, channel, input_key, position::INTEGER AS position,
    (min_value + ('0x' || digits[2 * position + 1 : 2 * position + 2])::INTEGER * 2 * error)::FLOAT AS value, error::FLOAT AS error
FROM (
    SELECT
        layer_id, channel, input_key, p.min_value, (p.max_value::DOUBLE - p.min_value) / 510 AS error,
        hex(m.levels) AS digits, unnest(range(octet_length(m.levels))) AS position
    FROM _actdb_store.maps m JOIN _actdb_store.peaks p USING (layer_id, channel, input_key)
)
UNION ALL
SELECT layer_id, channel, input_key, position::INTEGER, coalesce(n.value, 0), 0
FROM (
    SELECT layer_id, u.channel, h.input_key, unnest(range(h.positions)) AS position
    FROM _actdb_store.layers l JOIN _actdb_store.unit_profiles u USING (layer_id) JOIN _actdb_store.layer_inputs h USING (layer_id)
    WHERE l.storage = 'nonzeros'
) LEFT JOIN _actdb_store.nonzeros n USING (layer_id, channel, input_key, position);
