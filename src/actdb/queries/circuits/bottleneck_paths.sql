-- The two-step paths into a unit of a 3x3 or 5x5 branch: from the block before, through one bottleneck channel.
--
-- product is first_weight times second_weight, the kernel's sum. It is no weight of the model: it holds only at cells
-- where that bottleneck channel is above zero, so products of different paths must not be added up. A unit that reads
-- no bottleneck has no such paths. Needs `actdb ingest weights`.
-- @param unit VARCHAR: the unit, such as 4e:350
-- @param k BIGINT = 10: how many paths; NULL for all
-- @param sign VARCHAR = 'positive': start from the most 'positive' product, the most 'negative', or for 'any' the largest
-- @param scan VARCHAR = NULL: a scan of the model; the default or only one if NULL
SELECT p.* EXCLUDE (model, place), n.note
FROM range(_actdb_store.check_sign(sign) * _actdb_store.check_count('k', k)) checked, (
    SELECT
        u.scan, neck.source_layer AS layer, w1.source_channel::INTEGER AS channel, neck.through, w1.weight AS first_weight,
        neck.layer AS bottleneck_layer, w1.channel::INTEGER AS bottleneck_channel, w2.weight AS second_weight,
        w1.weight * w2.weight AS product, u.model, _actdb_store.by_sign(sign, product, abs(product)) AS place
    FROM _actdb_store.wired_unit(unit, scan) u
    JOIN _actdb_store.convolutions c ON c.model_fingerprint = u.model AND c.layer = u.layer
    JOIN _actdb_store.weights w2 ON w2.convolution_id = c.convolution_id AND w2.channel = u.channel
    JOIN _actdb_store.convolutions neck
        ON neck.model_fingerprint = u.model AND neck.layer = c.source_layer AND ends_with(neck.layer, '_bottleneck')
    JOIN _actdb_store.weights w1 ON w1.convolution_id = neck.convolution_id AND w1.channel = w2.source_channel
    ORDER BY place, w1.source_channel, w1.channel
    LIMIT k
) p
LEFT JOIN _actdb_store.notes n ON n.model_fingerprint = p.model AND n.layer = p.layer AND n.channel = p.channel
ORDER BY p.place, p.channel, p.bottleneck_channel
