-- These rank a layer's units by how well they put groups of inputs above the rest. The named table `known` gives each
-- input_key its `kind`: 1 or 2 for a group, and 0 for the rest.

-- The least and the greatest AUROC that each group can have, from the named table of how many inputs of each kind lie at each
-- level of strength. Within a level that is no tie, the order is unknown. Inputs with no row are at level 0.
CREATE OR REPLACE MACRO _actdb_store.auroc_bounds(tallies, known, channels) AS TABLE
WITH _actdb_kinds AS MATERIALIZED (SELECT kind, count(*) AS inputs FROM query_table(known) GROUP BY kind), _actdb_levels AS (
    SELECT
        channel, level, bool_and(is_tie) AS is_tie, sum(if(kind = 0, inputs, 0))::DOUBLE AS rest,
        sum(if(kind = 1, inputs, 0))::DOUBLE AS firsts, sum(if(kind = 2, inputs, 0))::DOUBLE AS seconds
    FROM (
        FROM query_table(tallies)
        UNION ALL BY NAME
        SELECT channel, kind, 0 AS level, true AS is_tie, k.inputs - coalesce(t.inputs, 0) AS inputs
        FROM query_table(channels) CROSS JOIN _actdb_kinds k
        LEFT JOIN (SELECT channel, kind, sum(inputs) AS inputs FROM query_table(tallies) GROUP BY ALL) t USING (channel, kind)
        WHERE k.inputs > coalesce(t.inputs, 0)
    )
    GROUP BY channel, level
)
SELECT
    channel,
    [sum(firsts * fewest) / nullif(sum(firsts) * sum(rest), 0), sum(seconds * fewest) / nullif(sum(seconds) * sum(rest), 0)] AS low,
    [sum(firsts * most) / nullif(sum(firsts) * sum(rest), 0), sum(seconds * most) / nullif(sum(seconds) * sum(rest), 0)] AS high
FROM (
    SELECT
        *, sum(rest) OVER (PARTITION BY channel ORDER BY level ROWS UNBOUNDED PRECEDING) AS up_to,
        up_to - if(is_tie, rest / 2, rest) AS fewest, up_to - if(is_tie, rest / 2, 0) AS most
    FROM _actdb_levels
)
GROUP BY channel;

-- Both groups' AUROCs for the units that may be among the k whose lower AUROC is best; for all, if k is NULL.
--
-- Sorting every value is slow. Counting values in bins is quick, and leaves in doubt only the pairs that share a bin.
-- Bin 0 holds a unit's lowest value, such as its floor, and nothing else. A CASE or a cast for each value would take longer than all the rest.
CREATE OR REPLACE MACRO _actdb_store.group_aurocs(known, wanted_layer, pole, k) AS TABLE
WITH _actdb_varying AS MATERIALIZED (
    SELECT
        u.channel, u.bottom, least(48 / s.spread, 1e6 / (u.top::DOUBLE - u.bottom), 1e30)::FLOAT AS scale
    FROM _actdb_store.unit_scales(wanted_layer, pole) s JOIN _actdb_store.unit_profiles u USING (channel)
    WHERE k IS NOT NULL AND u.layer_id = wanted_layer
), _actdb_bins AS MATERIALIZED (
    SELECT channel, code::INTEGER & 3 AS kind, (code::INTEGER >> 2) * if(lower(pole) = 'max', 1, -1) AS level, level = 0 AS is_tie, inputs
    FROM (
        SELECT channel, ceil((if(lower(pole) = 'max', a.max_value, a.min_value) - s.bottom) * s.scale) * 4 + g.kind AS code, count(*) AS inputs
        FROM _actdb_store.stored_peaks a JOIN (SELECT input_key, kind::FLOAT AS kind FROM query_table(known)) g USING (input_key)
        JOIN _actdb_varying s USING (channel)
        WHERE a.layer_id = wanted_layer
        GROUP BY channel, code
    )
), _actdb_bounds AS MATERIALIZED (
    SELECT channel, list_min(low) AS low, list_min(high) AS high FROM _actdb_store.auroc_bounds('_actdb_bins', known, '_actdb_varying')
), _actdb_contenders AS MATERIALIZED (
    SELECT u.channel FROM _actdb_store.unit_profiles u LEFT JOIN _actdb_bounds b USING (channel)
    WHERE u.layer_id = wanted_layer
        AND coalesce(coalesce(b.high, 0.5) + 1e-9 >= (SELECT min(low) FROM (FROM _actdb_bounds ORDER BY low DESC LIMIT k) HAVING count(*) = k), true)
), _actdb_values AS MATERIALIZED (
    SELECT channel, g.kind, p.strength AS level, true AS is_tie, 1 AS inputs
    FROM _actdb_store.layer_peaks(wanted_layer, pole) p SEMI JOIN _actdb_contenders USING (channel) JOIN query_table(known) g USING (input_key)
)
SELECT channel, low[1] AS first_auroc, low[2] AS second_auroc FROM _actdb_store.auroc_bounds('_actdb_values', known, '_actdb_contenders');
