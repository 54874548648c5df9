-- The units of a layer that a document drives most, for their own range. As a sheet, it shows where each one peaked.
--
-- z_score is how many standard deviations the unit's peaks in the document's passages lie beyond its mean over all
-- passages, on average. The passage given is the one that drives the unit furthest.
-- @param document VARCHAR: the document's name
-- @param layer VARCHAR: the layer, such as mlp6
-- @param k BIGINT = 20: how many units; NULL for all
-- @param pole VARCHAR = 'max': 'max' for the highest values, 'min' for the lowest
-- @param scan VARCHAR = NULL: the scan; the default or only one if NULL
WITH own AS MATERIALIZED (
    SELECT g.input_key FROM _actdb_store.passages g JOIN _actdb_store.layer_inputs h USING (input_key)
    WHERE h.layer_id = _actdb_store.find_layer(layer, scan).layer_id AND g.document_key = (
        SELECT f.document_key FROM _actdb_store.passages f
        WHERE f.input_key = (FROM _actdb_store.find_input(document, _actdb_store.find_layer(layer, scan).layer_id))
    )
), scored AS (
    SELECT
        p.layer_id, channel, n.passages, round((sum(p.strength::DOUBLE) / n.passages - s.centre) / s.spread, 9) AS z_score,
        unnest(arg_max({input_key: input_key, position: p.position, value: p.value, has_peak: p.has_peak}, (p.has_peak, p.strength, -input_key)))
    FROM _actdb_store.layer_peaks(_actdb_store.find_layer(layer, scan).layer_id, pole) p SEMI JOIN own USING (input_key)
    JOIN _actdb_store.unit_scales(_actdb_store.find_layer(layer, scan).layer_id, pole) s USING (channel)
    CROSS JOIN (SELECT count(*) AS passages FROM own) n
    GROUP BY p.layer_id, channel, n.passages, s.centre, s.spread
), top AS MATERIALIZED (
    SELECT row_number() OVER (ORDER BY s.z_score DESC, s.channel) AS rank, s.*, i.name
    FROM scored s JOIN _actdb_store.inputs i USING (input_key) WHERE s.has_peak QUALIFY coalesce(rank <= k, true)
)
SELECT
    p.rank, p.scan, p.layer, p.channel, lower(pole) AS pole, p.z_score, p.passages, p.passage_key, p.document, p.value, p.token,
    p.position, p.note
FROM range(
    _actdb_store.check_layer(layer, scan) * _actdb_store.check_kind(_actdb_store.find_layer(layer, scan), 'text')
    * _actdb_store.check_pole(pole) * _actdb_store.check_count('k', k)
) checked, _actdb_store.passage_peaks('top') p
ORDER BY p.rank
