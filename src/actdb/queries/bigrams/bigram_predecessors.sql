-- What precedes a token: its confirmed pairs by logprob, then every other first token by margin plus head term.
--
-- failed_test says why the filter rejected a pair, and is NULL for a candidate.
-- @param second VARCHAR: the second token, with its leading space, such as ' Bay'
-- @param k BIGINT = 20: how many pairs; NULL for all
-- @param shape VARCHAR = 'spaced': the first token starts with a space ('spaced'), with a space and a capital ('capitalised'), or anyhow ('any')
-- @param neuron BIGINT = NULL: any layer-0 neuron; the run's first if NULL
-- @param run VARCHAR = NULL: the run; the default or only one if NULL
FROM _actdb_store.partners('second', "second", shape, k, neuron, run)
