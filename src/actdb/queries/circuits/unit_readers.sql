-- The channels that read a unit, by weight within each branch. Needs `actdb ingest weights`.
--
-- Branches differ in scale, so rank counts from the most positive weight within one, out of its channels. `through`
-- says what the unit passes, after its ReLU, before the weight applies. The next block's 3x3 and 5x5 units read it only
-- by way of a bottleneck: ask for the readers of that bottleneck channel in turn. For their kernels, weight is the sum
-- and norm the length. The layer need not have been scanned.
-- @param unit VARCHAR: the unit, such as 4e:55 or 5a.3x3_bottleneck:12
-- @param k BIGINT = 10: how many readers in each branch; NULL for all
-- @param sign VARCHAR = 'positive': start from the most 'positive' weight, the most 'negative', or for 'any' the largest norm
-- @param branch VARCHAR = NULL: only 1x1, 3x3_bottleneck, 5x5_bottleneck or pool_reduce; for a bottleneck, 3x3 or 5x5
-- @param scan VARCHAR = NULL: a scan of the model; the default or only one if NULL
SELECT r.* EXCLUDE (model, convolution_id, place), n.note
FROM range(
    _actdb_store.check_sign(sign) * _actdb_store.check_count('k', k) * _actdb_store.check_among(
        'branch', coalesce(branch, '1x1'), ['1x1', '3x3_bottleneck', '5x5_bottleneck', 'pool_reduce', '3x3', '5x5']
    )
) checked, (
    SELECT
        rank() OVER (PARTITION BY c.convolution_id ORDER BY w.weight DESC) AS rank, c.channels AS out_of,
        u.scan, c.layer, w.channel::INTEGER AS channel,
        w.weight, _actdb_store.kernel_norm(w) AS norm, c.branch, c.through,
        u.model, c.convolution_id,
        row_number() OVER (PARTITION BY c.convolution_id ORDER BY _actdb_store.by_sign(sign, w.weight, norm), w.channel) AS place
    FROM _actdb_store.wired_unit(unit, scan) u
    JOIN _actdb_store.convolutions c ON c.model_fingerprint = u.model AND c.source_layer = u.layer
    JOIN _actdb_store.weights w ON w.convolution_id = c.convolution_id AND w.source_channel = u.channel
    WHERE branch IS NULL OR c.branch = lower(trim(branch))
) r
LEFT JOIN _actdb_store.notes n ON n.model_fingerprint = r.model AND n.layer = r.layer AND n.channel = r.channel
WHERE k IS NULL OR r.place <= k
ORDER BY r.convolution_id, r.place
