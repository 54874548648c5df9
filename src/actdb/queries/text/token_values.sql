-- A unit's value at every token of a passage, which is what a sheet highlights.
--
-- A dense layer keeps each value in a byte, so it may be off by as much as `error`. An SAE's values are exact. Tokens
-- that share a character each show all of it.
-- @param unit VARCHAR: the unit, such as mlp6:1237
-- @param passage VARCHAR: the passage_key, or a document's name for its first passage
-- @param scan VARCHAR = NULL: the scan; the default or only one if NULL
WITH wanted AS MATERIALIZED (
    SELECT _actdb_store.find_unit(unit, scan).layer_id AS layer_id, _actdb_store.channel_of(unit, scan) AS channel, f.input_key
    FROM _actdb_store.find_input(passage, _actdb_store.find_unit(unit, scan).layer_id) f
)
SELECT
    l.scan, l.layer, m.channel, m.input_key AS passage_key, t.position, t.token, t.token_start, t.token_end,
    m.map[t.position + 1] AS value, m.error
FROM range(
    _actdb_store.check_unit(unit, scan) * _actdb_store.check_kind(_actdb_store.find_unit(unit, scan), 'text') * _actdb_store.check_that(
        _actdb_store.layer_contents()[_actdb_store.find_unit(unit, scan).layer_id].storage IS DISTINCT FROM 'peaks',
        'This layer was scanned with --no-maps, so only its peaks are known. Drop the layer, and scan it again with --maps.'
    )
) checked, _actdb_store.maps_of('wanted') m
JOIN _actdb_store.layer_details l USING (layer_id)
JOIN _actdb_store.tokens_of('wanted', _actdb_store.find_unit(unit, scan).layer_id) t USING (input_key)
ORDER BY t.position
