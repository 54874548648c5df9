-- A histogram of a unit's peak values, split by label. `actdb sheet` draws it.
--
-- Every label has the same bins, empty ones too. A bin holds its bin_low, and the last its bin_high as well. share is
-- of the label's images. Groups may overlap, and 'none of these' holds the images known to be in none. Any image that
-- is left, because it was not checked for every group, is under 'unknown'.
-- @param unit VARCHAR: the unit, such as mixed4e:55 or 4e:55
-- @param groups VARCHAR[] = []: each a category, or several joined by slashes; with none, all images together
-- @param bins BIGINT = 30: how many bins
-- @param pole VARCHAR = 'max': 'max' for the highest values, 'min' for the lowest
-- @param scan VARCHAR = NULL: the scan; the default or only one if NULL
WITH peaks AS (SELECT p.input_key, p.value::DOUBLE AS value FROM _actdb_store.unit_peaks(unit, pole, scan) p), axis AS (
    SELECT min(value) AS low, coalesce(nullif(max(value), low), low + 1) AS high FROM peaks
), members AS MATERIALIZED (
    -- An image with no row here is in none of the groups. One that may be in a group has a NULL place.
    SELECT if(e.is_present, e.place, NULL) AS place, e.input_key
    FROM _actdb_store.group_exceptions(groups, _actdb_store.find_unit(unit, scan).dataset_id, _actdb_store.find_unit(unit, scan).layer_id) e
    WHERE if(e.place <= len(groups), e.is_present, e.is_present IS NULL)
), counted AS (
    SELECT
        if(m.input_key IS NULL, nullif(len(groups), 0) + 1, m.place) AS place,
        least(floor((p.value - axis.low) * bins / (axis.high - axis.low)), bins - 1)::BIGINT AS bin, count(*) AS images
    FROM axis, peaks p LEFT JOIN members m USING (input_key)
    GROUP BY ALL
), labels AS (
    SELECT g.place, g.label FROM _actdb_store.named_groups(groups, _actdb_store.find_unit(unit, scan).dataset_id) g
    UNION ALL
    SELECT DISTINCT place, CASE WHEN len(groups) > 0 THEN 'unknown' ELSE 'all ' || _actdb_store.input_noun().many END FROM counted WHERE place IS NULL
)
SELECT
    u.scan, u.layer, u.channel, lower(pole) AS pole, l.label, b.bin + 1 AS bin,
    axis.low + (axis.high - axis.low) * b.bin / bins AS bin_low,
    axis.low + (axis.high - axis.low) * (b.bin + 1) / bins AS bin_high, coalesce(c.images, 0) AS images,
    coalesce(c.images, 0) / sum(c.images) OVER (PARTITION BY l.place) AS share, u.note
FROM range(
    _actdb_store.check_unit(unit, scan) * _actdb_store.check_groups(groups, _actdb_store.find_unit(unit, scan).dataset_id)
    * _actdb_store.check_that(coalesce(len(groups), 0) <= 20, 'Name at most 20 groups.')
    * _actdb_store.check_that(bins BETWEEN 1 AND 400, 'bins must be from 1 to 400.') * bins
) b(bin)
CROSS JOIN axis
CROSS JOIN labels l
LEFT JOIN counted c ON c.place IS NOT DISTINCT FROM l.place AND c.bin = b.bin
JOIN _actdb_store.units_of(_actdb_store.find_unit(unit, scan).layer_id) u ON u.channel = _actdb_store.channel_of(unit, scan)
ORDER BY l.place NULLS LAST, b.bin
