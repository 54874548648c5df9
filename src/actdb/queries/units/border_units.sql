-- The units of a layer that peak most often in the outermost cells of the grid, where padding may be what drives them.
--
-- chance_share is the share of cells that are outermost. side is the edge with the most peaks, and side_share its share
-- of them all. An image in which a unit has no peak, or has one value throughout, is left out.
-- @param layer VARCHAR: the layer, such as mixed4e or 4e
-- @param k BIGINT = 20: how many units; NULL for all
-- @param pole VARCHAR = 'max': 'max' for the highest values, 'min' for the lowest
-- @param scan VARCHAR = NULL: the scan; the default or only one if NULL
WITH grid AS (
    SELECT l.grid_rows - 1 AS last_row, l.grid_cols - 1 AS last_col, CASE
        WHEN least(l.grid_rows, l.grid_cols) >= 3 THEN 1 - (l.grid_rows - 2) * (l.grid_cols - 2) / (l.grid_rows * l.grid_cols)
        ELSE error(concat(l.name, ' has a grid of ', l.grid_rows, ' by ', l.grid_cols, ', so every cell is on its border.'))
    END AS chance_share
    FROM _actdb_store.layers l WHERE l.layer_id = _actdb_store.find_layer(layer, scan).layer_id
), counted AS (
    SELECT
        p.channel, count(*) AS images,
        avg((p.peak_row = 0 OR p.peak_row = g.last_row OR p.peak_col = 0 OR p.peak_col = g.last_col)::INTEGER) AS border_share,
        [
            avg((p.peak_row = 0)::INTEGER), avg((p.peak_row = g.last_row)::INTEGER),
            avg((p.peak_col = 0)::INTEGER), avg((p.peak_col = g.last_col)::INTEGER)
        ] AS sides
    FROM _actdb_store.layer_peaks(_actdb_store.find_layer(layer, scan).layer_id, pole) p, grid g
    WHERE p.has_peak AND NOT p.is_flat
    GROUP BY p.channel
)
SELECT
    row_number() OVER (ORDER BY c.border_share DESC, u.channel) AS rank, u.scan, u.layer, u.channel, lower(pole) AS pole,
    c.border_share, g.chance_share, ['top', 'bottom', 'left', 'right'][list_position(c.sides, list_max(c.sides))] AS side,
    list_max(c.sides) AS side_share, c.images, u.note
FROM range(_actdb_store.check_layer(layer, scan) * _actdb_store.check_pole(pole) * _actdb_store.check_count('k', k)) checked, grid g, counted c
JOIN _actdb_store.units_of(_actdb_store.find_layer(layer, scan).layer_id) u ON u.channel = c.channel
WHERE g.chance_share > 0
ORDER BY rank
LIMIT k
