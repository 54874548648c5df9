-- The units of a layer whose strongest peaks lie most often on a category, such as the neurons that fire on verbs.
--
-- peak_share is the share of each unit's strongest peaks that lie on an object or span of the category. A unit with fewer
-- peaks than that is counted as if the rest had missed. area_share is the share of all cells or tokens that lie on the
-- category, which is what chance would give. Inputs where the category's place is unknown are left out.
-- @param layer VARCHAR: the layer, such as mixed4e or mlp6
-- @param peak_on VARCHAR[]: the categories, taken as one group
-- @param k BIGINT = 20: how many units; NULL for all
-- @param strongest BIGINT = 50: how many of each unit's peaks to look at, from 1 to 10,000
-- @param pole VARCHAR = 'max': 'max' for the highest values, 'min' for the lowest
-- @param scan VARCHAR = NULL: the scan; the default or only one if NULL
WITH known AS MATERIALIZED (
    SELECT h.input_key, o.cells, o.grid_rows, o.grid_cols, row_number() OVER (ORDER BY i.name, input_key) AS place
    FROM _actdb_store.layer_inputs h JOIN _actdb_store.inputs i USING (input_key)
    ANTI JOIN _actdb_store.inputs_unlocated(_actdb_store.find_layer(layer, scan).dataset_id, _actdb_store.keys_of(peak_on)) USING (input_key)
    LEFT JOIN (
        SELECT input_key, grid_rows, grid_cols, bit_or(cells) AS cells FROM _actdb_store.regions_on_grid(_actdb_store.find_layer(layer, scan).layer_id)
        WHERE list_contains(_actdb_store.keys_of(peak_on), lower(category)) GROUP BY ALL
    ) o USING (input_key)
    WHERE h.layer_id = _actdb_store.find_layer(layer, scan).layer_id
), cutoffs AS MATERIALIZED (
    SELECT p.channel, list_min(max(p.strength, strongest)) AS cutoff
    FROM _actdb_store.layer_peaks(_actdb_store.find_layer(layer, scan).layer_id, pole) p SEMI JOIN known USING (input_key)
    WHERE p.has_peak GROUP BY p.channel
), counted AS (
    SELECT channel, count(*) AS peaks, count(*) FILTER (is_on) AS peaks_on
    FROM (
        SELECT p.channel, _actdb_store.is_under(o, p) AS is_on
        FROM (
            SELECT q.* FROM _actdb_store.layer_peaks(_actdb_store.find_layer(layer, scan).layer_id, pole) q JOIN cutoffs c USING (channel)
            WHERE q.has_peak AND q.strength >= c.cutoff
        ) p JOIN known o USING (input_key)
        QUALIFY row_number() OVER (PARTITION BY p.channel ORDER BY p.strength DESC, o.place) <= strongest
    )
    GROUP BY channel
), chance AS (
    SELECT least(inputs, strongest) AS looked_at, area_share
    FROM (SELECT count(*) AS inputs, _actdb_store.area(cells) / nullif(count(*), 0) AS area_share FROM known)
)
SELECT
    row_number() OVER (ORDER BY c.peaks_on DESC, u.channel) AS rank, u.scan, u.layer, u.channel, lower(pole) AS pole,
    c.peaks_on / a.looked_at AS peak_share, a.area_share, c.peaks_on, c.peaks, u.note
FROM range(
    _actdb_store.check_layer(layer, scan) * _actdb_store.check_regions(peak_on, _actdb_store.find_layer(layer, scan).dataset_id)
    * _actdb_store.check_that(len(peak_on) > 0, 'peak_on needs at least one category.') * _actdb_store.check_pole(pole)
    * _actdb_store.check_count('k', k) * _actdb_store.check_that(strongest BETWEEN 1 AND 10000, 'strongest must be from 1 to 10,000.')
) checked, chance a LEFT JOIN counted c ON true
JOIN _actdb_store.units_of(_actdb_store.find_layer(layer, scan).layer_id) u ON u.channel = c.channel
ORDER BY rank
LIMIT k
