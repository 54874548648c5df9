-- The layer-0 neurons that a pair of tokens drives most, by contribution.
-- @param first VARCHAR: the first token, with its leading space, such as ' Harry'
-- @param second VARCHAR: the second token, such as ' Potter'
-- @param k BIGINT = 20: how many neurons; NULL for all
-- @param run VARCHAR = NULL: the run; the default or only one if NULL
WITH pair AS (
    SELECT a.token_id AS first_id, b.token_id AS second_id, n.neuron
    FROM _actdb_store.token_named("first", run) a, _actdb_store.token_named("second", run) b,
        range(_actdb_store.find_run(run).model_neurons) n(neuron)
)
SELECT e.*
FROM range(_actdb_store.check_run(run) * _actdb_store.check_count('k', k)) checked,
    _actdb_store.explained('pair', _actdb_store.find_run(run)) e
ORDER BY e.contribution DESC, e.neuron
LIMIT k
