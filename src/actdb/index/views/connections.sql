-- One row for each model and pair of channels that one convolution joins, from `actdb ingest weights`.
--
-- A unit of a 3x3 or 5x5 branch has no weight from the block before. It reads a bottleneck, such as
-- mixed4e.3x3_bottleneck, whose own ReLU lies between, so that path is two rows here.
SELECT
    m.model,  -- The model's name.
    m.scans,  -- The scans made with this model and these weights.
    c.source_layer,  -- The layer read. Its values pass its ReLU first. 'input' is the picture's red, green and blue.
    w.source_channel::INTEGER AS source_channel,  -- The channel read.
    c.layer AS target_layer,  -- The layer that reads.
    w.channel::INTEGER AS target_channel,  -- The channel that reads.
    c.branch,  -- The target's branch: 1x1, 3x3, 5x5, pool_reduce, 3x3_bottleneck or 5x5_bottleneck. NULL outside a block.
    c.through,  -- 'direct', or the pools and response norms that the source passes before the weight applies.
    w.weight,  -- The weight. For a larger kernel, its sum: the response to a source that is 1 everywhere.
    c.kernel_size,  -- The kernel's side, in cells.
    coalesce(w.kernel, [w.weight]) AS kernel  -- The kernel's weights, row by row.
FROM _actdb_store.weights w
JOIN _actdb_store.convolutions c USING (convolution_id)
JOIN (
    SELECT s.model_fingerprint, min(s.model) AS model, list(s.name ORDER BY s.name) AS scans
    FROM _actdb_store.scans s GROUP BY s.model_fingerprint
) m USING (model_fingerprint)
