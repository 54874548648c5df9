-- What precedes a token: the pairs that the whole model expects, by logprob, then every other first token by margin plus head term.
--
-- The columns, with both verdicts, are those of explain_bigram.
-- @param second VARCHAR: the second token or word, such as ' Bay'
-- @param k BIGINT = 20: how many pairs; NULL for all
-- @param shape VARCHAR = 'spaced': the first token starts with a space ('spaced'), with a space and a capital ('capitalised'), or anyhow ('any')
-- @param neuron BIGINT = NULL: any layer-0 neuron; the run's first if NULL
-- @param run VARCHAR = NULL: the run; the default or only one if NULL
-- @param exact BOOLEAN = false: take the text as exactly these tokens, and try no other spelling
FROM _actdb_store.partners('second', "second", shape, k, neuron, exact, run)
