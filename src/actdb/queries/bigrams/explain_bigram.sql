-- Any pair of tokens and any layer-0 neuron, worked out from the stored factors with no model.
--
-- failed_test says why the filter rejected the pair, and is NULL for a candidate. logprob is NULL unless the pair is a
-- candidate, and activation unless the neuron is also one of the run's.
-- @param first VARCHAR: the first token, with its leading space, such as ' Barack'
-- @param second VARCHAR: the second token, such as ' Obama'
-- @param neuron BIGINT = NULL: any layer-0 neuron; the run's first if NULL
-- @param run VARCHAR = NULL: the run; the default or only one if NULL
WITH pair AS (
    SELECT a.token_id AS first_id, b.token_id AS second_id, coalesce(neuron, _actdb_store.find_run(run).neurons[1]) AS neuron
    FROM _actdb_store.token_named("first", run) a, _actdb_store.token_named("second", run) b
)
SELECT e.*
FROM range(_actdb_store.check_run(run) * _actdb_store.check_neuron(neuron, _actdb_store.find_run(run).model_neurons)) checked,
    _actdb_store.explained('pair', _actdb_store.find_run(run)) e
