-- What completes a token: its confirmed pairs by logprob, then every other second token by margin.
--
-- failed_test says why the filter rejected a pair, and is NULL for a candidate.
-- @param first VARCHAR: the first token, with its leading space, such as ' Golden'
-- @param k BIGINT = 20: how many pairs; NULL for all
-- @param shape VARCHAR = 'any': the second token starts with a space ('spaced'), with a space and a capital ('capitalised'), or anyhow ('any')
-- @param neuron BIGINT = NULL: any layer-0 neuron, whose terms are shown; the run's first if NULL
-- @param run VARCHAR = NULL: the run; the default or only one if NULL
FROM _actdb_store.partners('first', "first", shape, k, neuron, run)
