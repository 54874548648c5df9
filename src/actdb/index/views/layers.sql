-- One row for each layer of each scan.
SELECT
    l.scan,  -- The scan's name.
    l.layer,  -- The layer's name.
    l.channels,  -- How many channels it has, numbered from 0.
    l.grid_rows,  -- Height of its grid, in cells.
    l.grid_cols,  -- Width of its grid, in cells. For text, the most tokens in a passage.
    l.centres,  -- How cells were placed: 'exact' from the model's operations, 'even' by spacing them evenly, 'none' with no grid; 'tokens' for text.
    l.origin_x,  -- Centre of column 0 in the model's input, where pixel i spans i to i + 1.
    l.origin_y,  -- Centre of row 0 in the model's input.
    l.stride_x,  -- Input pixels between columns.
    l.stride_y,  -- Input pixels between rows.
    coalesce(b.basis, 'channels') AS basis,  -- What its units are: the model's own 'channels', the features of an 'sae', or 'directions'.
    b.source_layer,  -- The layer of the model that an SAE or directions read.
    l.storage = 'nonzeros' AS is_sparse,  -- Whether only its non-zero values are stored.
    (SELECT sum(r.density) FROM _actdb_store.unit_rankings r WHERE r.layer_id = l.layer_id) AS active_features,  -- How many of a sparse layer's units are active at a token or cell, on average.
    l.variance_explained  -- The share of the variance that an SAE reconstructs, on a sample of the scan's inputs.
FROM _actdb_store.layer_details l
LEFT JOIN _actdb_store.bases b USING (model_fingerprint, layer)
