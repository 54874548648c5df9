-- A unit's range over a scan's images.
--
-- Each image gives its highest and its lowest value. median_max, p99_max and top are the median, 99th percentile and
-- greatest of the highest; median_min, p01_min and bottom mirror them for the lowest. firing_share is the share of
-- images in which the unit rises above its floor, or above zero if it has none. floor_value is that floor.
-- density is the share of all tokens or cells at which an SAE's feature is active.
-- @param unit VARCHAR: the unit, such as mixed4e:55 or 4e:55
-- @param scan VARCHAR = NULL: the scan; the default or only one if NULL
SELECT u.scan, u.layer, u.channel, s.* EXCLUDE (channel, floor_value, has_low_pole), u.note, s.floor_value, s.has_low_pole, r.density
FROM range(_actdb_store.check_unit(unit, scan)) checked, (
    SELECT
        a.channel, count(*) AS images,
        quantile_cont(a.max_value, 0.5) AS median_max, quantile_cont(a.max_value, 0.99) AS p99_max, max(a.max_value) AS top,
        quantile_cont(a.min_value, 0.5) AS median_min, quantile_cont(a.min_value, 0.01) AS p01_min, min(a.min_value) AS bottom,
        avg(a.mean_value)::FLOAT AS mean_value, avg((a.max_value > coalesce(p.floor_value, 0))::INTEGER) AS firing_share,
        p.floor_value, p.has_low_pole
    FROM _actdb_store.every_peak a JOIN _actdb_store.unit_profiles p USING (layer_id, channel)
    WHERE a.layer_id = _actdb_store.find_unit(unit, scan).layer_id AND a.channel = _actdb_store.channel_of(unit, scan)
    GROUP BY a.channel, p.floor_value, p.has_low_pole
) s
JOIN _actdb_store.units_of(_actdb_store.find_unit(unit, scan).layer_id) u ON u.channel = s.channel
LEFT JOIN _actdb_store.unit_rankings r ON r.layer_id = u.layer_id AND r.channel = u.channel
