-- Summary: the positions of a layer that lie on each region, so that no question about peaks reads a mask. A region is an
-- object or a span. Bit col * grid_rows + row stands for a position, and there is a bit for each that the input has.
CREATE TABLE _actdb_store.region_cells (
    layer_id INTEGER NOT NULL,
    input_key INTEGER NOT NULL,
    region_key INTEGER NOT NULL,  -- an object_key or a span_key
    category VARCHAR NOT NULL,
    cells BIT  -- NULL if there are none
);
