-- One row for each model and settings of the bigram filter.
SELECT
    r.name AS run,  -- The run's name.
    m.name AS model,  -- The language model's name.
    c.head,  -- The layer-0 head whose attention the filter reads.
    c.self_head,  -- The layer-0 head that is counted as attending to the second token itself.
    r.neurons,  -- The layer-0 neurons whose terms are stored. The first is meant when none is named.
    c.position,  -- The position whose embedding sets each token's LayerNorm scale.
    r.vocab,  -- The filter paired the token ids below this.
    r.margin,  -- A candidate's margin is above this.
    r.context,  -- The text before each pair in the confirmation pass.
    r.is_confirmed,  -- Whether that pass was run. If not, activation, logprob and confirmed are NULL.
    r.candidates,  -- How many pairs passed the filter.
    r.name IN (SELECT name FROM _actdb_store.defaults WHERE kind = 'run') AS is_default,  -- Whether `actdb default` chose it.
    m.weights_sha256,  -- SHA-256 of the model's weight files.
    r.runtime,  -- What ran the model, and on which device.
    r.versions,  -- Versions of the software that made it.
    r.created_at,  -- When it was published, in UTC.
    r.expected_pairs  -- How many pairs the whole model expects; NULL unless it ran on every first token.
FROM _actdb_store.runs r
JOIN _actdb_store.circuits c USING (circuit_id)
JOIN _actdb_store.language_models m ON m.model_id = r.model_id
