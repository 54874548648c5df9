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
WITH ranked AS (
    SELECT
        m.place, m.is_member,
        if(p.has_peak, row_number() OVER (PARTITION BY m.place ORDER BY p.has_peak DESC, p.strength DESC, i.file_name), NULL) AS rank
    FROM _actdb_store.unit_peaks(unit, pole, scan) p
    JOIN _actdb_store.images i USING (image_key)
    JOIN _actdb_store.group_members(groups, _actdb_store.find_unit(unit, scan).dataset_id) m USING (image_key)
), counted AS (
    SELECT
        g.place, g.label, sizes.size,
        count(*) FILTER (r.rank <= sizes.size AND r.is_member) AS images, count(*) FILTER (r.rank <= sizes.size) AS top_images,
        avg(r.is_member::INTEGER) AS base_rate, count(r.place) AS checked_images
    FROM _actdb_store.named_groups(groups, _actdb_store.find_unit(unit, scan).dataset_id) g
    CROSS JOIN (SELECT DISTINCT unnest(k) AS size) sizes
    LEFT JOIN ranked r ON r.place = g.place
    GROUP BY g.place, g.label, sizes.size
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
