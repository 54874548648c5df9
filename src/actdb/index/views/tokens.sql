-- One row for each language model and token.
SELECT
    m.name AS model,  -- The language model's name.
    t.token_id,  -- The token's id in that model.
    t.text,  -- The token, with any leading space. Backslashes, line breaks and unprintable or partial UTF-8 are escaped: \\, \n, \xe2.
    replace(t.text, ' ', '␣') AS shown,  -- The same, with each space made visible.
    t.bytes  -- The token's raw bytes.
FROM _actdb_store.tokens t
JOIN _actdb_store.language_models m USING (model_id)
