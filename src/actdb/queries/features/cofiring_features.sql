-- The SAE features that are active at the same tokens or cells as a given one.
--
-- together counts the positions at which both are active, and jaccard divides that by those at which either is. share is
-- of the given feature's positions. chance_share is the other's density, which is what share would be if they were unrelated.
-- @param unit VARCHAR: the unit, such as my-sae:12
-- @param k BIGINT = 20: how many features; NULL for all
-- @param layer VARCHAR = NULL: another SAE of the same scan and grid to search; the feature's own if NULL
-- @param scan VARCHAR = NULL: the scan; the default or only one if NULL
WITH others AS MATERIALIZED (
    SELECT _actdb_store.find_layer(coalesce(layer, _actdb_store.layer_part(unit)), _actdb_store.scan_of(unit, scan)).layer_id AS layer_id
), sizes AS (
    SELECT n.channel, count(*) AS active FROM _actdb_store.nonzeros n WHERE n.layer_id = (FROM others) GROUP BY n.channel
), given AS (
    SELECT count(*) AS active, (SELECT sum(positions) FROM _actdb_store.layer_inputs WHERE layer_id = (FROM others)) AS positions
    FROM _actdb_store.nonzeros n WHERE n.layer_id = _actdb_store.find_unit(unit, scan).layer_id AND n.channel = _actdb_store.channel_of(unit, scan)
)
SELECT
    row_number() OVER (ORDER BY t.together / (g.active + s.active - t.together) DESC, channel) AS rank, u.scan, u.layer, channel,
    t.together / (g.active + s.active - t.together) AS jaccard, t.together, t.together / g.active AS share,
    s.active / g.positions AS chance_share, u.note
FROM range(
    _actdb_store.check_unit(unit, scan) * _actdb_store.check_count('k', k)
    * _actdb_store.check_layer(coalesce(layer, _actdb_store.find_unit(unit, scan).layer), _actdb_store.scan_of(unit, scan))
    * _actdb_store.check_sparse_pair(
        _actdb_store.layer_contents()[_actdb_store.find_unit(unit, scan).layer_id],
        _actdb_store.layer_contents()[_actdb_store.find_layer(coalesce(layer, _actdb_store.layer_part(unit)), _actdb_store.scan_of(unit, scan)).layer_id]
    )
) checked, given g, _actdb_store.positions_shared(
    _actdb_store.find_unit(unit, scan).layer_id, _actdb_store.channel_of(unit, scan),
    _actdb_store.find_layer(coalesce(layer, _actdb_store.layer_part(unit)), _actdb_store.scan_of(unit, scan)).layer_id
) t
JOIN sizes s USING (channel)
JOIN _actdb_store.units_of(_actdb_store.find_layer(coalesce(layer, _actdb_store.layer_part(unit)), _actdb_store.scan_of(unit, scan)).layer_id) u USING (channel)
WHERE (u.layer_id, channel) <> (_actdb_store.find_unit(unit, scan).layer_id, _actdb_store.channel_of(unit, scan))
ORDER BY rank
LIMIT k
