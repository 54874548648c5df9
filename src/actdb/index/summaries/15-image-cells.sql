-- Only what is missing, so that adding a few images is quick. Changing the labels empties the dataset's part first.
-- Lists are unnested and joined, because a lambda copies any list that it captures once for every item.
CREATE OR REPLACE TEMP TABLE grids AS
SELECT
    l.layer_id, v.input_key, i.height AS image_height, l.grid_rows, l.grid_cols,
    [_actdb_store.pixel_x(l, v, n) FOR n IN range(l.grid_cols)] AS xs,
    [_actdb_store.pixel_y(l, v, n) FOR n IN range(l.grid_rows)] AS ys
FROM (
    SELECT layer_id, scan_id, centres, grid_rows, grid_cols, origin_x, origin_y, stride_x, stride_y, input_width, input_height
    FROM _actdb_store.layer_details WHERE dataset_id = getvariable('dataset_id') AND centres IN ('exact', 'even')
) l
JOIN _actdb_store.scan_images v USING (scan_id)
JOIN _actdb_store.images i USING (input_key)
ANTI JOIN _actdb_store.region_cells done USING (layer_id, input_key)
WHERE v.input_key IN (SELECT input_key FROM _actdb_store.objects);

-- The optimiser cannot guess how many runs there are, and might hold them all in a hash table.
SET disabled_optimizers = 'join_order,build_side_probe_side';

-- Each stretch of cells, down one column of a grid, that lies on an object.
CREATE OR REPLACE TEMP TABLE crossings AS
WITH columns AS NOT MATERIALIZED (
    SELECT layer_id, input_key, unnest(range(grid_cols))::INTEGER AS col, unnest(xs) AS x FROM grids
), runs AS (
    SELECT object_key, input_key, first // image_height AS x, first % image_height AS top, top + stop - first AS bottom
    FROM (
        SELECT o.object_key, o.input_key, g.image_height, unnest(o.mask[1:-1:2]) AS first, unnest(o.mask[2:-1:2]) AS stop
        FROM _actdb_store.objects o JOIN (SELECT DISTINCT input_key, image_height FROM grids) g USING (input_key)
    )
), lines AS (
    SELECT c.layer_id, r.input_key, r.object_key, c.col, r.top, r.bottom FROM runs r JOIN columns c USING (input_key, x)
    UNION ALL
    SELECT c.layer_id, o.input_key, o.object_key, c.col, o.y, o.y + o.height
    FROM _actdb_store.objects o JOIN columns c ON c.input_key = o.input_key AND c.x + 0.5 >= o.x AND c.x + 0.5 < o.x + o.width
    WHERE o.mask_pixels IS NULL
)
SELECT
    s.layer_id, s.object_key,
    (s.col * g.grid_rows + len([y FOR y IN g.ys IF y + 0.5 < s.top]))::INTEGER AS first,
    (s.col * g.grid_rows + len([y FOR y IN g.ys IF y + 0.5 < s.bottom]))::INTEGER AS stop
FROM lines s JOIN grids g USING (layer_id, input_key)
WHERE first < stop;

RESET disabled_optimizers;

INSERT INTO _actdb_store.region_cells
SELECT g.layer_id, o.input_key, o.object_key, o.category, CASE WHEN c.edges IS NOT NULL THEN rpad(
    array_to_string(list_transform(
        list_zip(c.edges, [0] || c.edges, true), lambda pair, n: repeat(if(n % 2 = 1, '0', '1'), pair[1] - pair[2])
    ), ''),
    g.grid_rows * g.grid_cols, '0'
)::BIT END
FROM _actdb_store.best_objects o
JOIN grids g USING (input_key)
LEFT JOIN (
    SELECT layer_id, object_key, list_sort(list(first) || list(stop)) AS edges FROM crossings GROUP BY layer_id, object_key
) c USING (layer_id, object_key);

DROP TABLE grids;
DROP TABLE crossings;
