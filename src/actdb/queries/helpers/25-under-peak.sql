CREATE OR REPLACE MACRO _actdb_store.check_places(layer_id) AS
    CASE WHEN map_contains(_actdb_store.place_problems(), layer_id) THEN error(_actdb_store.place_problems()[layer_id]) ELSE 1 END;

-- Each region that holds any of a layer's positions, and which.
CREATE OR REPLACE MACRO _actdb_store.regions_on_grid(layer) AS TABLE
SELECT c.input_key, c.region_key, c.category, c.cells, l.grid_rows, l.grid_cols
FROM range(_actdb_store.check_places(layer)) checked, _actdb_store.region_cells c JOIN _actdb_store.layers l USING (layer_id)
WHERE c.layer_id = layer AND c.cells IS NOT NULL;

-- `o` has the cells and the grid of regions_on_grid, and `p` is a peak.
CREATE OR REPLACE MACRO _actdb_store.is_under(o, p) AS get_bit(o.cells, p.position % o.grid_cols * o.grid_rows + p.position // o.grid_cols) = 1;

-- An aggregate: how many whole inputs some regions' cells add up to. It is rounded, since threads add in any order.
CREATE OR REPLACE MACRO _actdb_store.area(cells) AS round(coalesce(sum(bit_count(cells) / length(cells)), 0), 9);

-- The categories known to be in an input without any source having marked every instance.
CREATE OR REPLACE VIEW _actdb_store.unlocated_labels AS
SELECT input_key, lower(category) AS category_key
FROM _actdb_store.labels GROUP BY input_key, category HAVING NOT bool_or(is_located);

-- A dataset's inputs of which it is not known, for some of these categories, whether they are there and where.
CREATE OR REPLACE MACRO _actdb_store.inputs_unlocated(dataset, keys) AS TABLE
SELECT input_key FROM _actdb_store.inputs_unchecked(dataset, keys)
UNION ALL
SELECT u.input_key FROM _actdb_store.unlocated_labels u WHERE list_contains(keys, u.category_key);

-- The length that two stretches of a line have in common.
CREATE OR REPLACE MACRO _actdb_store.overlap(start_a, length_a, start_b, length_b) AS
    greatest(least(start_a + length_a, start_b + length_b) - greatest(start_a, start_b), 0);

-- For the categories that a peak is to be on or off.
CREATE OR REPLACE MACRO _actdb_store.check_regions(names, dataset_id) AS CASE
    WHEN list_has_any(_actdb_store.document_categories()[dataset_id], _actdb_store.keys_of(names)) THEN error(concat(
        list_intersect(_actdb_store.document_categories()[dataset_id], _actdb_store.keys_of(names))[1],
        ' labels whole documents, and has no spans for a peak to be on. Ask category_units, or filter with containing or excluding.'
    ))
    ELSE _actdb_store.check_categories(names, dataset_id)
END;
