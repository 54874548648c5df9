CREATE OR REPLACE MACRO _actdb_store.check_places(layer_id) AS
    CASE WHEN map_contains(_actdb_store.place_problems(), layer_id) THEN error(_actdb_store.place_problems()[layer_id]) ELSE 1 END;

-- Each object that holds the centre of any of a layer's cells, and which.
CREATE OR REPLACE MACRO _actdb_store.objects_on_grid(layer) AS TABLE
SELECT o.* EXCLUDE (mask), c.cells, l.grid_rows
FROM range(_actdb_store.check_places(layer)) checked, _actdb_store.object_cells c
JOIN _actdb_store.layers l USING (layer_id)
JOIN _actdb_store.objects o USING (object_key)
WHERE c.layer_id = layer AND c.cells IS NOT NULL;

-- `o` has the cells and grid_rows of objects_on_grid, and `p` is a peak.
CREATE OR REPLACE MACRO _actdb_store.is_under(o, p) AS get_bit(o.cells, p.peak_col * o.grid_rows + p.peak_row) = 1;

-- The categories known to be in an image without any source having marked every instance.
CREATE OR REPLACE VIEW _actdb_store.unlocated_labels AS
SELECT image_key, lower(category) AS category_key
FROM _actdb_store.labels GROUP BY image_key, category HAVING NOT bool_or(is_located);

-- A dataset's images of which it is not known, for some of these categories, whether they are there and where.
CREATE OR REPLACE MACRO _actdb_store.images_unlocated(dataset, keys) AS TABLE
SELECT image_key FROM _actdb_store.images_unchecked(dataset, keys)
UNION ALL
SELECT u.image_key FROM _actdb_store.unlocated_labels u WHERE list_contains(keys, u.category_key);

-- The length that two stretches of a line have in common.
CREATE OR REPLACE MACRO _actdb_store.overlap(start_a, length_a, start_b, length_b) AS
    greatest(least(start_a + length_a, start_b + length_b) - greatest(start_a, start_b), 0);
