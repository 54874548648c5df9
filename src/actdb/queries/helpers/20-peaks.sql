-- Whether a row `a` of peaks has a peak at a pole. `u` is its unit's profile. Cells at the floor all tie, so a
-- silent input has no peak, and a unit that sinks to its floor between peaks has no low ones.
CREATE OR REPLACE MACRO _actdb_store.has_peak(a, u, pole) AS
    a.max_value IS DISTINCT FROM u.floor_value AND (u.has_low_pole OR lower(pole) = 'max');

-- One unit's value at one pole in every input, peak or not. `strength` is greater the further the unit is driven
-- towards that pole.
CREATE OR REPLACE MACRO _actdb_store.unit_peaks(unit, pole, scan) AS TABLE
SELECT
    a.layer_id, a.channel, a.input_key, _actdb_store.has_peak(a, u, pole) AS has_peak,
    CASE lower(pole) WHEN 'max' THEN a.max_value ELSE a.min_value END AS value,
    CASE lower(pole) WHEN 'max' THEN a.max_value ELSE -a.min_value END AS strength,
    CASE lower(pole) WHEN 'max' THEN a.max_position ELSE a.min_position END AS position
FROM range(_actdb_store.check_unit(unit, scan) * _actdb_store.check_pole(pole)) checked, _actdb_store.every_peak a
JOIN _actdb_store.unit_profiles u USING (layer_id, channel)
WHERE a.layer_id = _actdb_store.find_unit(unit, scan).layer_id AND a.channel = _actdb_store.channel_of(unit, scan);

-- A dataset's checklists that hold all of some categories' keys, which are at least one.
CREATE OR REPLACE MACRO _actdb_store.checklists_with(dataset, keys) AS TABLE
SELECT k.checklist_id
FROM _actdb_store.category_pools c JOIN _actdb_store.pool_checklists k USING (dataset_id, pool_id)
WHERE c.dataset_id = dataset AND list_contains(keys, c.category_key)
GROUP BY k.checklist_id HAVING count(*) = min(list_unique(keys));

-- A dataset's inputs that were not checked for all of some categories. checklist_id is NULL if nobody checked one at all.
CREATE OR REPLACE MACRO _actdb_store.inputs_unchecked(dataset, keys) AS TABLE
SELECT t.input_key, t.checklist_id
FROM _actdb_store.input_labels t ANTI JOIN _actdb_store.checklists_with(dataset, keys) c USING (checklist_id)
WHERE t.dataset_id = dataset
UNION ALL
SELECT u.input_key, NULL FROM _actdb_store.unlabelled_inputs u WHERE u.dataset_id = dataset;

-- The inputs, of any dataset, that have one of some categories. An input may come more than once.
CREATE OR REPLACE MACRO _actdb_store.inputs_with(keys) AS TABLE
SELECT l.input_key FROM _actdb_store.labels l WHERE list_contains(keys, lower(l.category));

-- unit_peaks, in the inputs that have any of `containing`, and were checked for and lack all of `excluding`. Only the
-- exceptions are looked up, so a filter costs little among a million inputs.
-- As an anti join, DuckDB would hash the peaks instead of the exceptions.
CREATE OR REPLACE MACRO _actdb_store.filtered_peaks(unit, pole, containing, excluding, scan) AS TABLE
SELECT p.*
FROM range(_actdb_store.check_categories(list_concat(containing, excluding), _actdb_store.find_unit(unit, scan).dataset_id)) checked,
    _actdb_store.unit_peaks(unit, pole, scan) p
WHERE coalesce(p.input_key NOT IN (
    SELECT input_key FROM _actdb_store.inputs_with(_actdb_store.keys_of(excluding)) WHERE len(excluding) > 0
    UNION ALL
    SELECT input_key FROM _actdb_store.inputs_unchecked(_actdb_store.find_unit(unit, scan).dataset_id, _actdb_store.keys_of(excluding))
    WHERE len(excluding) > 0
), true) AND (coalesce(len(containing), 0) = 0 OR p.input_key IN (FROM _actdb_store.inputs_with(_actdb_store.keys_of(containing))));

-- The k strongest rows of the named table of peaks, with their rank and their input's name. Only the rows that reach the
-- k-th strength are joined to their names, which break ties.
CREATE OR REPLACE MACRO _actdb_store.strongest(peaks, k) AS TABLE
SELECT row_number() OVER (ORDER BY p.strength DESC, i.name, input_key) AS rank, p.*, i.name
FROM query_table(peaks) p JOIN _actdb_store.inputs i USING (input_key)
WHERE p.strength >= (SELECT min(strength) FROM (SELECT strength FROM query_table(peaks) ORDER BY strength DESC LIMIT k))
ORDER BY rank
LIMIT k;

CREATE OR REPLACE MACRO _actdb_store.ranking(unit, k, pole, containing, excluding, scan) AS TABLE
WITH _actdb_peaks AS MATERIALIZED (
    -- k is checked inside the argument for the pole, because a check of its own would be one more join to plan.
    FROM _actdb_store.filtered_peaks(unit, CASE _actdb_store.check_count('k', k) WHEN 1 THEN pole END, containing, excluding, scan)
    WHERE has_peak
)
FROM _actdb_store.strongest('_actdb_peaks', k);
