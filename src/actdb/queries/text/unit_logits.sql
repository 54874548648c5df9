-- The tokens that a unit promotes and suppresses, going by the direction in which it writes.
--
-- logit is what one unit of its value adds to a token's logit, less the mean over all tokens, before the last norm divides
-- it. This is the direct path alone: later layers may change or undo it. The ten tokens at each end are stored.
-- @param unit VARCHAR: the unit, such as mlp6:1237
-- @param k BIGINT = 10: how many tokens at each end, up to 10
-- @param scan VARCHAR = NULL: the scan; the default or only one if NULL
WITH own AS (
    SELECT g.*, row_number() OVER (ORDER BY g.logit DESC, g.output_id) * 2 <= count(*) OVER () AS is_high
    FROM _actdb_store.unit_logits g
    WHERE g.layer_id = _actdb_store.find_unit(unit, scan).layer_id AND g.channel = _actdb_store.channel_of(unit, scan)
)
SELECT
    row_number() OVER (PARTITION BY g.is_high ORDER BY if(g.is_high, -g.logit, g.logit), g.output_id) AS rank, u.scan, u.layer, u.channel,
    if(g.is_high, 'promotes', 'suppresses') AS effect, o.name AS token, g.logit, g.output_id AS token_id, u.note
FROM range(
    _actdb_store.check_unit(unit, scan) * _actdb_store.check_count('k', k) * _actdb_store.check_that(
        coalesce(_actdb_store.layer_contents()[_actdb_store.find_unit(unit, scan).layer_id].has_logits, true),
        'Logits are stored for the units that write to a language model''s residual stream, and this layer''s do not.'
    )
) checked, own g
JOIN _actdb_store.units_of(_actdb_store.find_unit(unit, scan).layer_id) u USING (layer_id, channel)
JOIN _actdb_store.outputs o USING (scan_id, output_id)
QUALIFY coalesce(rank <= k, true)
ORDER BY g.is_high DESC, rank
