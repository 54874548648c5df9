-- The units of a layer that peak most often in the outermost cells of the grid, where padding may be what drives them.
--
-- chance_share is the share of cells that are outermost. side is the edge with the most peaks, and side_share its share
-- of them all. An image in which a unit has no peak, or has one value throughout, is left out. A passage's border is its
-- first and its last token.
-- @param layer VARCHAR: the layer, such as mixed4e or 4e
-- @param k BIGINT = 20: how many units; NULL for all
-- @param pole VARCHAR = 'max': 'max' for the highest values, 'min' for the lowest
-- @param scan VARCHAR = NULL: the scan; the default or only one if NULL
WITH grid AS (
    SELECT l.grid_rows, l.grid_cols, CASE
        WHEN l.centres = 'tokens' THEN 1
        WHEN least(l.grid_rows, l.grid_cols) >= 3 THEN 1 - (l.grid_rows - 2) * (l.grid_cols - 2) / (l.grid_rows * l.grid_cols)
        ELSE error(concat(l.name, ' has a grid of ', l.grid_rows, ' by ', l.grid_cols, ', so every cell is on its border.'))
    END AS chance_share
    FROM _actdb_store.layers l WHERE l.layer_id = _actdb_store.find_layer(layer, scan).layer_id
), edges AS (
    SELECT
        p.channel, g.grid_rows > 1 AND p.position < g.grid_cols AS is_top, g.grid_rows > 1 AND p.position >= h.positions - g.grid_cols AS is_bottom,
        p.position % g.grid_cols = 0 AS is_left, p.position % g.grid_cols = (h.positions - 1) % g.grid_cols AS is_right,
        if(g.grid_rows > 1, g.chance_share, least(2 / h.positions, 1)) AS chance
    FROM grid g, _actdb_store.layer_peaks(_actdb_store.find_layer(layer, scan).layer_id, pole) p
    JOIN _actdb_store.layer_inputs h USING (layer_id, input_key)
    WHERE p.has_peak AND NOT p.is_flat
), counted AS (
    SELECT
        channel, count(*) AS images, avg((is_top OR is_bottom OR is_left OR is_right)::INTEGER) AS border_share,
        [avg(is_top::INTEGER), avg(is_bottom::INTEGER), avg(is_left::INTEGER), avg(is_right::INTEGER)] AS sides, round(avg(chance), 9) AS chance
    FROM edges GROUP BY channel
)
SELECT
    row_number() OVER (ORDER BY c.border_share DESC, u.channel) AS rank, u.scan, u.layer, u.channel, lower(pole) AS pole,
    c.border_share, if(g.grid_rows > 1, g.chance_share, c.chance) AS chance_share,
    if(g.grid_rows > 1, ['top', 'bottom', 'left', 'right'], [NULL, NULL, 'start', 'end'])[list_position(c.sides, list_max(c.sides))] AS side,
    list_max(c.sides) AS side_share, c.images, u.note
FROM range(_actdb_store.check_layer(layer, scan) * _actdb_store.check_pole(pole) * _actdb_store.check_count('k', k)) checked, grid g, counted c
JOIN _actdb_store.units_of(_actdb_store.find_layer(layer, scan).layer_id) u ON u.channel = c.channel
WHERE g.chance_share > 0
ORDER BY rank
LIMIT k
