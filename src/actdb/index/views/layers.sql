-- One row for each layer of each scan.
SELECT
    scan,  -- The scan's name.
    layer,  -- The layer's name.
    channels,  -- How many channels it has, numbered from 0.
    grid_rows,  -- Height of its grid, in cells.
    grid_cols,  -- Width of its grid, in cells.
    centres,  -- How cells were placed: 'exact' from the model's operations, 'even' by spacing them evenly, 'none' with no grid.
    origin_x,  -- Centre of column 0 in the model's input, where pixel i spans i to i + 1.
    origin_y,  -- Centre of row 0 in the model's input.
    stride_x,  -- Input pixels between columns.
    stride_y  -- Input pixels between rows.
FROM _actdb_store.layer_details
