-- One row for each two-token phrase of each list given to `actdb ingest phrases`.
SELECT
    l.name AS phrase_list,  -- The list's name.
    m.name AS model,  -- The language model that read it.
    p.phrase_number,  -- The phrase's number in that list.
    p.first_id,  -- The first token's id.
    p.second_id,  -- The second token's id.
    a.text || b.text AS text,  -- Both tokens, escaped as in the tokens view.
    _actdb_store.shown_pair(a.text, b.text) AS tokens,  -- Both tokens with their spaces made visible, and a space between them.
    p.is_known,  -- Whether it is one that the model should know.
    p.is_shuffled,  -- Whether actdb made it, from the tokens of the known phrases.
    l.context  -- The text before it in the forward pass.
FROM _actdb_store.phrases p
JOIN _actdb_store.phrase_lists l USING (list_id)
JOIN _actdb_store.language_models m ON m.model_id = l.model_id
JOIN _actdb_store.tokens a ON a.model_id = l.model_id AND a.token_id = p.first_id
JOIN _actdb_store.tokens b ON b.model_id = l.model_id AND b.token_id = p.second_id
