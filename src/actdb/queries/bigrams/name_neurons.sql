-- The layer-0 neurons that best tell the names of known_names() from shuffled ones, by their true activations.
--
-- A shuffled name has one name's first token and another's second, and is not a pair that the model expects. auroc is
-- the chance that the neuron is higher on a name than on a shuffled one. 0.5 is no preference, and a neuron near 0 tells
-- them apart by being lower, so the ranking is by distance from 0.5. The ingest works these out for the default thresholds.
-- @param k BIGINT = 20: how many neurons; NULL for all
-- @param run VARCHAR = NULL: the run; the default or only one if NULL
SELECT
    row_number() OVER (ORDER BY abs(n.auroc - 0.5) DESC, n.neuron) AS rank, _actdb_store.find_run(run).name AS run, n.neuron,
    n.auroc, n.mean_names, n.mean_shuffled, n.mean_names - n.mean_shuffled AS difference, n.names, n.shuffled
FROM range(_actdb_store.check_run(run) * _actdb_store.check_count('k', k) * _actdb_store.check_examined(_actdb_store.find_run(run))) checked,
    _actdb_store.name_neurons n
WHERE n.run_id = _actdb_store.find_run(run).run_id
ORDER BY rank
LIMIT k
