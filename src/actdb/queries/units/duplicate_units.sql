-- Pairs of units of a layer whose highest values rise and fall together from image to image.
--
-- Each unit is paired with the one that it correlates with most (Pearson's r, to five places), and a pair is listed
-- once. similar_units gives all of one unit's neighbours.
-- @param layer VARCHAR: the layer, such as mixed4e or 4e
-- @param min_correlation DOUBLE = 0.9: the lowest correlation to list
-- @param scan VARCHAR = NULL: the scan; the default or only one if NULL
WITH units AS (FROM _actdb_store.units_of(_actdb_store.find_layer(layer, scan).layer_id)), pairs AS (
    SELECT
        least(p.channel, p.closest_channel) AS lower_channel, greatest(p.channel, p.closest_channel) AS other_channel,
        max(p.closest_correlation) AS correlation, max(p.inputs) AS images
    FROM _actdb_store.unit_rankings p
    WHERE p.layer_id = _actdb_store.find_layer(layer, scan).layer_id AND p.closest_correlation >= min_correlation::FLOAT
    GROUP BY lower_channel, other_channel
)
SELECT
    row_number() OVER (ORDER BY p.correlation DESC, u.channel, p.other_channel) AS rank,
    u.scan, u.layer, u.channel, p.other_channel, p.correlation, p.images, other.note AS other_note, u.note
FROM range(
    _actdb_store.check_layer(layer, scan) * _actdb_store.check_that(min_correlation BETWEEN -1 AND 1, 'min_correlation must be from -1 to 1.')
    * _actdb_store.check_that(
        NOT coalesce(list_contains(_actdb_store.unranked_layers(), _actdb_store.find_layer(layer, scan).layer_id), false),
        'This layer''s units have yet to be compared. Wait for the ingest to end or, if it was stopped, run it again.'
    )
) checked, pairs p
JOIN units u ON u.channel = p.lower_channel
JOIN units other ON other.channel = p.other_channel
ORDER BY rank
