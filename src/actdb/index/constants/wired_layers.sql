-- Each spelling of a layer that stored weights make, to where its channels are.
SELECT map(list(spelling ORDER BY spelling), list({layer: layer, first: coalesce(first_channel, 0), channels: channels} ORDER BY spelling))
FROM (
    SELECT DISTINCT n.* EXCLUDE (model_fingerprint)
    FROM _actdb_store.spellings n SEMI JOIN _actdb_store.convolutions c USING (model_fingerprint, layer)
)
