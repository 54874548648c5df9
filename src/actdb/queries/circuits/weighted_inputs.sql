-- What each input channel adds to a unit at its peaks, on average. Needs `actdb ingest attributions`.
--
-- For InceptionV1 this is weight times activation, and over all inputs mean_contribution and the unit's bias sum to its
-- mean peak in these images. The inputs of a unit in a 3x3 or 5x5 branch are that branch's bottleneck, as `layer` shows.
-- For other models, or with --from, it is gradient times activation, and `weight` is NULL. `accounted` is the share of the
-- mean peak that all inputs add up to. active_share is how often the input added anything. Images that fit the filters but
-- have no attributions are left out, and counted in `unattributed`.
-- @param unit VARCHAR: the unit, such as mixed4e:55 or 4e:55
-- @param k BIGINT = 10: how many inputs, from those that push hardest towards the pole; NULL for all
-- @param pole VARCHAR = 'max': 'max' for each image's highest value, 'min' for its lowest
-- @param containing VARCHAR[] = []: keep images with any of these categories
-- @param excluding VARCHAR[] = []: drop images with any of these categories
-- @param strongest BIGINT = NULL: of those images, only this many that drive the unit furthest
-- @param scan VARCHAR = NULL: the scan; the default or only one if NULL
WITH chosen AS MATERIALIZED (
    SELECT p.input_key, p.value, p.is_attributed
    FROM _actdb_store.attributable_peaks(unit, pole, containing, excluding, scan) p
    QUALIFY strongest IS NULL OR row_number() OVER (ORDER BY p.strength DESC, p.name, p.input_key) <= strongest
), counts AS (
    SELECT count(*) FILTER (is_attributed) AS images, count(*) FILTER (NOT is_attributed) AS unattributed, sum(value) FILTER (is_attributed) AS peaks
    FROM chosen
), totals AS (
    SELECT a.source_channel AS channel, sum(a.contribution) AS total, count(*) AS active
    FROM _actdb_store.unit_attributions(unit, pole, scan) a JOIN chosen USING (input_key)
    GROUP BY a.source_channel
)
SELECT
    row_number() OVER (ORDER BY coalesce(t.total, 0) * CASE lower(pole) WHEN 'max' THEN -1 ELSE 1 END, i.channel) AS rank,
    i.out_of, i.scan, i.layer, i.channel,
    coalesce(t.total, 0) / c.images AS mean_contribution, coalesce(t.active, 0) / c.images AS active_share,
    i.weight, i.weight_rank, i.branch, i.through, c.images, c.unattributed, i.note,
    sum(t.total) OVER () / nullif(c.peaks, 0) AS accounted
FROM range(_actdb_store.check_count('k', k) * _actdb_store.check_count('strongest', strongest)) checked,
    counts c, _actdb_store.unit_sources(unit, scan) i
LEFT JOIN totals t USING (channel)
WHERE c.images > 0
QUALIFY k IS NULL OR rank <= k
ORDER BY rank
