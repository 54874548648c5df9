-- Two verdicts on any pair of tokens: whether the whole model expects it, and whether the study's circuit notices it.
--
-- model_verdict is 'expected', 'below the stored cut' of -6.5, or 'not examined'. circuit_verdict is 'noticed', the tests
-- that the pair fails, or 'not examined'. advice gives the command that would examine it, and spelling says when the pair
-- was not read as typed. The circuit's terms are worked out from stored factors, for any layer-0 neuron.
--
-- failed_test says why the filter rejected the pair, and is NULL for a candidate. logprob is known for an expected pair
-- and for a candidate, confirmed for a candidate, and activation if the neuron is also one of the run's.
-- @param first VARCHAR: the first token or word, such as ' Barack', or a whole name, such as 'barack obama'
-- @param second VARCHAR = NULL: the second token or word, such as ' Obama'
-- @param neuron BIGINT = NULL: any layer-0 neuron; the run's first if NULL
-- @param run VARCHAR = NULL: the run; the default or only one if NULL
-- @param exact BOOLEAN = false: take the text as exactly these tokens, and try no other spelling
WITH pair AS MATERIALIZED (
    SELECT t.*, coalesce(neuron, _actdb_store.find_run(run).neurons[1]) AS neuron
    FROM _actdb_store.tokens_named("first", "second", 2, exact, run) t
)
SELECT e.*, pair.spelling
FROM range(_actdb_store.check_run(run) * _actdb_store.check_neuron(neuron, _actdb_store.find_run(run).model_neurons)) checked,
    _actdb_store.explained('pair', _actdb_store.find_run(run)) e, pair
