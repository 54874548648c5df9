-- The layer-0 neurons that a pair of tokens drives most, by contribution. The columns are those of explain_bigram.
-- @param first VARCHAR: the first token or word, such as ' Barack', or a whole name, such as 'barack obama'
-- @param second VARCHAR = NULL: the second token or word, such as ' Obama'
-- @param k BIGINT = 20: how many neurons; NULL for all
-- @param run VARCHAR = NULL: the run; the default or only one if NULL
-- @param exact BOOLEAN = false: take the text as exactly these tokens, and try no other spelling
WITH named AS MATERIALIZED (FROM _actdb_store.tokens_named("first", "second", 2, exact, run)),
pair AS (SELECT t.first_id, t.second_id, n.neuron FROM named t, range(_actdb_store.find_run(run).model_neurons) n(neuron))
SELECT e.*, named.spelling
FROM range(_actdb_store.check_run(run) * _actdb_store.check_count('k', k)) checked,
    _actdb_store.explained('pair', _actdb_store.find_run(run)) e, named
ORDER BY e.contribution DESC, e.neuron
LIMIT k
