-- One row for each run, pair of tokens that passed its filter, and neuron of that run.
SELECT
    r.name AS run,  -- The run's name.
    c.first_id,  -- The first token's id.
    c.second_id,  -- The second token's id.
    a.text || b.text AS text,  -- Both tokens, escaped as in the tokens view.
    _actdb_store.shown_pair(a.text, b.text) AS tokens,  -- Both tokens with their spaces made visible, and a space between them.
    c.margin,  -- The head's score from the second token to the first, less its mean score over the vocabulary.
    c.self_margin,  -- That score, less the second token's score for itself.
    c.neuron,  -- The layer-0 neuron.
    c.head_term,  -- What the head gives the neuron if it attends wholly to the first token.
    c.direct_term,  -- What the second token gives it, directly and through the self head.
    c.head_term + c.direct_term AS contribution,  -- The sum of the two terms: a score, not an activation.
    c.activation,  -- The neuron's true value before its nonlinearity, at the second token, in the run's context.
    c.logprob,  -- The whole model's log-probability of the second token after the context and the first.
    c.logprob > _actdb_store.confirming_logprob() AS confirmed  -- Whether logprob is above -6.5.
FROM _actdb_store.candidates c
JOIN _actdb_store.runs r USING (run_id)
JOIN _actdb_store.tokens a ON a.model_id = r.model_id AND a.token_id = c.first_id
JOIN _actdb_store.tokens b ON b.model_id = r.model_id AND b.token_id = c.second_id
