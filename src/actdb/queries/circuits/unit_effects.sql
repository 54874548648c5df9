-- The classes or tokens that a unit raises and lowers, found by silencing it on its top 50 images or passages.
--
-- The changes are what the unit adds, on average: the model as it is, less the model with the unit set to 0 everywhere.
-- logit_change has its mean over all outputs taken off. For text, the outputs are those for the token after the peak.
-- largest_share is how much of the probability's movement comes from one image: near 1, it is no general effect.
-- The hundred outputs at each end
-- are stored. Needs `actdb ingest attributions`.
-- @param unit VARCHAR: the unit, such as mixed4e:55 or 4e:55
-- @param k BIGINT = 10: how many outputs at each end; NULL for all that are stored
-- @param measure VARCHAR = 'probability': what to rank by; 'logit' also finds outputs that the model never comes close to giving
-- @param scan VARCHAR = NULL: the scan; the default or only one if NULL
SELECT
    row_number() OVER (PARTITION BY e.change > 0 ORDER BY abs(e.change) DESC, e.output_id) AS rank, u.scan, u.layer, u.channel,
    if(e.change > 0, 'promotes', 'suppresses') AS effect, e.name AS output, e.probability, e.probability_change, e.logit_change,
    e.largest_share, e.output_id,
    (SELECT count(*) FROM _actdb_store.silenced_inputs s WHERE s.layer_id = e.layer_id AND s.channel = e.channel) AS images, u.note
FROM range(
    _actdb_store.check_unit(unit, scan) * _actdb_store.check_count('k', k) * _actdb_store.check_among('measure', measure, ['probability', 'logit'])
    * CASE _actdb_store.silenced_units()[_actdb_store.find_unit(unit, scan).layer_id][_actdb_store.channel_of(unit, scan)]
        WHEN true THEN 1
        WHEN false THEN error('This unit has no effects to show: its model gives no class scores, or its SAE does not decode into the layer that it reads.')
        ELSE if(_actdb_store.check_unit(unit, scan) = 1, error(concat(
            unit, ' has not been silenced in this scan. Run `actdb ingest attributions --unit ', _actdb_store.shell_word(unit),
            ' --scan ' || _actdb_store.shell_word(scan), '`.'
        )), 1)
    END
) checked, (SELECT *, if(lower(trim(measure)) = 'logit', logit_change, probability_change) AS change FROM _actdb_store.effects) e
JOIN _actdb_store.units_of(_actdb_store.find_unit(unit, scan).layer_id) u USING (layer_id, channel)
WHERE e.channel = _actdb_store.channel_of(unit, scan) AND e.change <> 0
QUALIFY coalesce(rank <= k, true)
ORDER BY effect, rank
