-- One row for each run and pair of tokens that the whole model expects: one whose logprob is above -6.5.
SELECT
    r.name AS run,  -- The run's name.
    e.first_id,  -- The first token's id.
    e.second_id,  -- The second token's id.
    a.text || b.text AS text,  -- Both tokens, escaped as in the tokens view.
    _actdb_store.shown_pair(a.text, b.text) AS tokens,  -- Both tokens with their spaces made visible, and a space between them.
    e.logprob,  -- The model's log-probability of the second token after the context and the first.
    _actdb_store.lift(e.logprob, p, q) AS lift  -- That, less the log of the second token's usual probability.
FROM _actdb_store.expected_pairs e
JOIN _actdb_store.runs r USING (run_id)
JOIN _actdb_store.tokens a ON a.model_id = r.model_id AND a.token_id = e.first_id
JOIN _actdb_store.tokens b ON b.model_id = r.model_id AND b.token_id = e.second_id
JOIN _actdb_store.token_priors p ON p.run_id = e.run_id AND p.token_id = e.first_id
JOIN _actdb_store.token_priors q ON q.run_id = e.run_id AND q.token_id = e.second_id
