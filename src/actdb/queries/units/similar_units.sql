-- The units whose peak values correlate best with a unit's, in its own layer, another layer or another scan.
--
-- correlation is Pearson's r over the images that both have. scan, layer and channel name the unit found, and
-- given_scan and given_unit the one asked about. A unit whose value never varies correlates with nothing.
-- @param unit VARCHAR: the unit, such as mixed4e:55 or 4e:55
-- @param k BIGINT = 20: how many units; NULL for all
-- @param pole VARCHAR = 'max': 'max' for the highest values, 'min' for the lowest
-- @param layer VARCHAR = NULL: the layer to search; one with the name of the unit's if NULL
-- @param other_scan VARCHAR = NULL: a scan to search, whose images are matched by their contents; the unit's own if NULL
-- @param scan VARCHAR = NULL: the unit's scan; the default or only one if NULL
SELECT
    row_number() OVER (ORDER BY c.correlation DESC, c.channel) AS rank, c.scan, c.layer, c.channel, lower(pole) AS pole,
    c.correlation, c.images, given.scan AS given_scan, concat(given.layer, ':', given.channel) AS given_unit,
    given.note AS given_note, c.note
FROM range(_actdb_store.check_unit(unit, scan) * _actdb_store.check_count('k', k)) checked, _actdb_store.correlations(
    unit, pole, scan, coalesce(layer, _actdb_store.find_unit(unit, scan).layer, _actdb_store.layer_part(unit)), coalesce(other_scan, _actdb_store.scan_of(unit, scan))
) c
JOIN _actdb_store.units_of(_actdb_store.find_unit(unit, scan).layer_id) given ON given.channel = _actdb_store.channel_of(unit, scan)
WHERE (c.layer_id, c.channel) <> (given.layer_id, given.channel)
ORDER BY rank
LIMIT k
