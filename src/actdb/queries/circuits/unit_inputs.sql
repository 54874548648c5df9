-- The channels that a unit reads, by weight. Needs `actdb ingest weights`.
--
-- rank counts from the most positive weight, out of all the unit's inputs. `through` says what an input passes, after
-- its ReLU, before the weight applies. A unit of a 3x3 or 5x5 branch reads a bottleneck, not the block before: ask for
-- the inputs of a bottleneck channel in turn, or use bottleneck_paths. For such a kernel, weight is its sum and norm
-- its length. The layer need not have been scanned.
-- @param unit VARCHAR: the unit, such as 4e:55 or 4e.3x3_bottleneck:12
-- @param k BIGINT = 10: how many inputs; NULL for all
-- @param sign VARCHAR = 'positive': start from the most 'positive' weight, the most 'negative', or for 'any' the largest norm
-- @param scan VARCHAR = NULL: a scan of the model; the default or only one if NULL
SELECT i.* EXCLUDE (model, place), n.note
FROM range(_actdb_store.check_sign(sign) * _actdb_store.check_count('k', k)) checked, (
    SELECT
        rank() OVER (ORDER BY w.weight DESC) AS rank, c.source_channels AS out_of,
        u.scan, c.source_layer AS layer, w.source_channel::INTEGER AS channel,
        w.weight, _actdb_store.kernel_norm(w) AS norm, c.branch, c.through,
        u.model, _actdb_store.by_sign(sign, w.weight, norm) AS place
    FROM _actdb_store.wired_unit(unit, scan) u
    JOIN _actdb_store.convolutions c ON c.model_fingerprint = u.model AND c.layer = u.layer
    JOIN _actdb_store.weights w ON w.convolution_id = c.convolution_id AND w.channel = u.channel
    ORDER BY place, w.source_channel
    LIMIT k
) i
LEFT JOIN _actdb_store.notes n ON n.model_fingerprint = i.model AND n.layer = i.layer AND n.channel = i.channel
ORDER BY i.place, i.channel
