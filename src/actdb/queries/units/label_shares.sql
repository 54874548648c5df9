-- The share of a unit's top images that hold each group of categories, beside the base rate.
--
-- There is a row for each k and group, and one for 'none of these'. Groups may overlap. Each group is judged on the
-- checked_images of which it is known whether they hold it: top_images is k, or all of those with a peak if they are
-- fewer, and images is how many of the top ones do. The base rate counts silent images too.
-- @param unit VARCHAR: the unit, such as mixed4e:55 or 4e:55
-- @param groups VARCHAR[]: each a category, or several joined by slashes, such as ['cat', 'car/truck/bus']
-- @param k BIGINT[] = [20, 50, 200, 500]: the numbers of top images
-- @param pole VARCHAR = 'max': 'max' for the highest values, 'min' for the lowest
-- @param scan VARCHAR = NULL: the scan; the default or only one if NULL
WITH peaks AS MATERIALIZED (
    SELECT p.input_key, p.has_peak, p.strength FROM _actdb_store.unit_peaks(unit, pole, scan) p
), exceptions AS MATERIALIZED (
    FROM _actdb_store.group_exceptions(groups, _actdb_store.find_unit(unit, scan).dataset_id, _actdb_store.find_unit(unit, scan).layer_id)
), named AS (
    SELECT g.place, g.label, g.is_rest, (SELECT count(*) FROM peaks) - coalesce(e.unknown, 0) AS checked_images, coalesce(e.present, 0) AS present
    FROM _actdb_store.named_groups(groups, _actdb_store.find_unit(unit, scan).dataset_id) g
    LEFT JOIN (SELECT place, count(is_present) AS present, count(*) - present AS unknown FROM exceptions GROUP BY place) e USING (place)
), cutoff AS (
    -- Each group's top images are at least as strong as the top ones of which everything is known.
    SELECT if(count(*) = min(list_max(k)), min(strength), '-infinity') AS strength
    FROM (
        SELECT strength FROM peaks ANTI JOIN (FROM exceptions WHERE is_present IS NULL) USING (input_key)
        WHERE has_peak ORDER BY strength DESC LIMIT greatest(list_max(k), 0)
    )
), ranked AS (
    SELECT
        g.place, coalesce(e.is_present, false) <> g.is_rest AS is_member,
        row_number() OVER (PARTITION BY g.place ORDER BY p.strength DESC, p.name, input_key) AS rank
    FROM (FROM peaks JOIN _actdb_store.inputs USING (input_key) WHERE has_peak AND strength >= (FROM cutoff)) p
    CROSS JOIN named g LEFT JOIN exceptions e USING (place, input_key)
    WHERE e.place IS NULL OR e.is_present
), counted AS (
    SELECT
        g.place, g.label, sizes.size, g.checked_images,
        if(g.is_rest, g.checked_images - g.present, g.present) / nullif(g.checked_images, 0) AS base_rate,
        count(*) FILTER (r.rank <= sizes.size AND r.is_member) AS images, count(*) FILTER (r.rank <= sizes.size) AS top_images
    FROM named g CROSS JOIN (SELECT DISTINCT unnest(k) AS size) sizes LEFT JOIN ranked r ON r.place = g.place
    GROUP BY ALL
)
SELECT
    u.scan, u.layer, u.channel, lower(pole) AS pole, c.size AS k, c.label, c.images / nullif(c.top_images, 0) AS share,
    c.base_rate, c.images, c.top_images, c.checked_images, u.note
FROM range(
    _actdb_store.check_unit(unit, scan) * _actdb_store.check_groups(groups, _actdb_store.find_unit(unit, scan).dataset_id)
    * _actdb_store.check_that(len(groups) BETWEEN 1 AND 50, 'Name 1 to 50 groups, such as cat and car/truck/bus.')
    * _actdb_store.check_that(len(k) <= 50 AND list_min(k) > 0, 'k is a list of 1 to 50 numbers of images, each above 0.')
) checked, counted c
JOIN _actdb_store.units_of(_actdb_store.find_unit(unit, scan).layer_id) u ON u.channel = _actdb_store.channel_of(unit, scan)
ORDER BY c.size, c.place
