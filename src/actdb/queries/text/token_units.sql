-- The units of a layer that a token drives most. As a sheet, it shows each unit's strongest peak on that token.
--
-- Of the passages that hold the token, peak_share is the share in which the unit's peak lies on it. score counts each such
-- peak by its part of the unit's strongest anywhere, so 1 means that the token always gives the unit its top value.
-- A token's leading space and its letter case count. If no token is spelt as given, they are ignored.
-- @param token VARCHAR: one token, such as ' not'
-- @param layer VARCHAR: the layer, such as mlp6
-- @param k BIGINT = 20: how many units; NULL for all
-- @param pole VARCHAR = 'max': 'max' for the highest values, 'min' for the lowest
-- @param scan VARCHAR = NULL: the scan; the default or only one if NULL
WITH holding AS MATERIALIZED (
    SELECT input_key FROM _actdb_store.passages g JOIN _actdb_store.layer_inputs h USING (input_key)
    WHERE h.layer_id = _actdb_store.find_layer(layer, scan).layer_id AND contains(lower(g.text), lower(trim(token)))
), alike AS MATERIALIZED (
    SELECT t.input_key, t.position, t.token = token AS is_exact FROM _actdb_store.tokens_of('holding', _actdb_store.find_layer(layer, scan).layer_id) t
    WHERE lower(trim(t.token)) = lower(trim(token))
    QUALIFY is_exact OR NOT bool_or(is_exact) OVER ()
), held AS (
    SELECT coalesce(nullif(inputs, 0), error(concat(
        'No passage of this scan has the token ''', token, '''. A rare word is several tokens: ask for one of them.'
    ))) AS passages
    FROM (SELECT count(DISTINCT input_key) AS inputs FROM alike)
), scored AS (
    SELECT
        p.layer_id, p.channel, count(*) AS peaks,
        round(sum(p.strength / nullif(greatest(if(lower(pole) = 'max', u.top, -u.bottom), 0), 0)), 9) AS total,
        unnest(arg_max({input_key: input_key, position: position, value: p.value, has_peak: true}, (p.strength, -input_key)))
    FROM _actdb_store.layer_peaks(_actdb_store.find_layer(layer, scan).layer_id, pole) p SEMI JOIN alike USING (input_key, position)
    JOIN _actdb_store.unit_profiles u USING (layer_id, channel)
    WHERE p.has_peak
    GROUP BY p.layer_id, p.channel
), top AS MATERIALIZED (
    SELECT row_number() OVER (ORDER BY s.total DESC, s.channel) AS rank, s.*, i.name
    FROM scored s JOIN _actdb_store.inputs i USING (input_key) QUALIFY coalesce(rank <= k, true)
)
SELECT
    p.rank, p.scan, p.layer, p.channel, lower(pole) AS pole, p.total / h.passages AS score, p.peaks / h.passages AS peak_share,
    h.passages, p.passage_key, p.document, p.value, p.token, p.position, p.note
FROM range(
    _actdb_store.check_layer(layer, scan) * _actdb_store.check_kind(_actdb_store.find_layer(layer, scan), 'text')
    * _actdb_store.check_pole(pole) * _actdb_store.check_count('k', k)
) checked, held h LEFT JOIN _actdb_store.passage_peaks('top') p ON true
WHERE h.passages > 0 AND (p.rank IS NOT NULL OR h.passages = 0)
ORDER BY p.rank
