-- The pairs that the study's circuit in layer 0 notices, and that the whole model then confirms.
--
-- These are a small part of what the model knows: known_names lists the rest too.
-- Strongest contribution first. With confirmed_only := false this is the study's own list, which layer 0 alone decides.
-- With several neurons, each term and the activation are their mean. A threshold of NULL is no threshold.
-- @param min_contribution DOUBLE = 4: keep pairs whose contribution is above this
-- @param min_logprob DOUBLE = -6.5: keep pairs whose logprob is above this
-- @param confirmed_only BOOLEAN = true: false ignores min_logprob
-- @param shape VARCHAR = 'spaced': both tokens start with a space ('spaced'), with a space and a capital ('capitalised'), or anyhow ('any')
-- @param min_activation DOUBLE = NULL: keep pairs whose true activation is above this
-- @param min_margin DOUBLE = NULL: keep pairs whose margin is above this, which cannot be under the run's own
-- @param min_self_margin DOUBLE = NULL: keep pairs whose self_margin is above this
-- @param neuron BIGINT = NULL: one of the run's neurons; its first if NULL
-- @param neurons BIGINT[] = []: several of the run's neurons, to combine
-- @param k BIGINT = NULL: how many pairs; NULL for all
-- @param run VARCHAR = NULL: the run; the default or only one if NULL
SELECT c.*
FROM range(_actdb_store.check_run(run)) checked, _actdb_store.ranked_candidates(
    _actdb_store.find_run(run), _actdb_store.chosen_neurons(_actdb_store.find_run(run), neuron, neurons), shape, k,
    min_contribution, min_activation, min_margin, min_self_margin, CASE WHEN confirmed_only IS NOT false THEN min_logprob END, NULL
) c
