-- The pairs that fool layer 0 but not the model: they drive the neuron, and the whole model does not expect them.
--
-- Strongest contribution first. These and known_bigrams() together are the study's list.
-- @param min_contribution DOUBLE = 4: keep pairs whose contribution is above this
-- @param max_logprob DOUBLE = -6.5: keep pairs whose logprob is at most this
-- @param shape VARCHAR = 'spaced': both tokens start with a space ('spaced'), with a space and a capital ('capitalised'), or anyhow ('any')
-- @param min_activation DOUBLE = NULL: keep pairs whose true activation is above this
-- @param neuron BIGINT = NULL: one of the run's neurons; its first if NULL
-- @param neurons BIGINT[] = []: several of the run's neurons, to combine
-- @param k BIGINT = NULL: how many pairs; NULL for all
-- @param run VARCHAR = NULL: the run; the default or only one if NULL
SELECT c.*
FROM range(_actdb_store.check_run(run)) checked, _actdb_store.ranked_candidates(
    _actdb_store.find_run(run), _actdb_store.chosen_neurons(_actdb_store.find_run(run), neuron, neurons), shape, k,
    min_contribution, min_activation, NULL, NULL, NULL, max_logprob
) c
