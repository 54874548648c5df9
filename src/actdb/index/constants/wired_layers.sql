-- Each layer that stored weights make, to where its channels are. A branch, such as mixed4e.3x3, is part of its block.
SELECT map(list(name), list({layer: layer, first: first_channel, channels: channels}))
FROM (
    SELECT module AS name, layer, first_channel, channels FROM _actdb_store.convolutions
    UNION
    SELECT layer, layer, 0, max(first_channel + channels) FROM _actdb_store.convolutions GROUP BY layer
)
