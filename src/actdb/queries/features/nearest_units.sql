-- The features, directions or neurons that point most nearly the same way as a unit.
--
-- A feature's direction is its row of the SAE's decoder, and a language model's neuron's is its row of output weights.
-- cosine is 1 for the same direction. usual_cosine is the median, over the unit's whole layer, of the cosine with the
-- nearest in that other layer, so a pair stands out only above it. The ten nearest in each layer are stored.
-- @param unit VARCHAR: the unit, such as my-sae:12
-- @param k BIGINT = 10: how many from each layer, up to 10
-- @param layer VARCHAR = NULL: the layer to search; all that were compared if NULL
-- @param scan VARCHAR = NULL: the scan; the default or only one if NULL
WITH compared AS NOT MATERIALIZED (
    FROM _actdb_store.nearest_directions d
    WHERE d.layer_id = _actdb_store.find_unit(unit, scan).layer_id AND coalesce(lower(d.other_layer) = _actdb_store.own_name(layer, unit, scan), true)
), usual AS (
    SELECT other_layer, median(best) AS cosine FROM (SELECT other_layer, channel, max(cosine) AS best FROM compared GROUP BY ALL) GROUP BY other_layer
)
SELECT
    row_number() OVER (PARTITION BY d.other_layer ORDER BY d.cosine DESC, d.other_channel) AS rank, l.scan, d.other_layer AS layer,
    d.other_channel AS channel, d.cosine, usual.cosine AS usual_cosine, n.note
FROM range(
    _actdb_store.check_unit(unit, scan) * _actdb_store.check_count('k', k) * _actdb_store.check_compared(
        _actdb_store.layer_contents()[_actdb_store.find_unit(unit, scan).layer_id], _actdb_store.own_name(layer, unit, scan)
    )
) checked, compared d
JOIN usual USING (other_layer)
JOIN _actdb_store.layer_details l USING (layer_id)
LEFT JOIN _actdb_store.notes n ON n.model_fingerprint = l.model_fingerprint AND n.layer = d.other_layer AND n.channel = d.other_channel
WHERE d.channel = _actdb_store.channel_of(unit, scan)
QUALIFY coalesce(rank <= k, true)
ORDER BY d.other_layer <> l.layer, d.other_layer, rank
