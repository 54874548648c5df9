-- Whether two groups of images, such as cats and cars, drive a unit through the same input channels.
--
-- Each input's mean contribution and rank in either group, starting from those that matter most to one of them.
-- cosine compares the two groups over all inputs: 1 if they use them in the same proportions. An image counts for a
-- group only if it is known to lack the other. Needs `actdb ingest attributions`.
-- @param unit VARCHAR: the unit, such as mixed4e:55 or 4e:55
-- @param first VARCHAR[]: the categories of one group
-- @param second VARCHAR[]: the categories of the other
-- @param k BIGINT = 10: how many inputs; NULL for all
-- @param pole VARCHAR = 'max': 'max' for each image's highest value, 'min' for its lowest
-- @param strongest BIGINT = NULL: of each group, only this many images that drive the unit furthest
-- @param scan VARCHAR = NULL: the scan; the default or only one if NULL
WITH chosen AS MATERIALIZED (
    SELECT p.input_key, list_has_any(p.category_keys, _actdb_store.keys_of("first")) AS is_first
    FROM _actdb_store.attributable_peaks(unit, pole, list_concat("first", "second"), []::VARCHAR[], scan) p
    WHERE p.is_attributed AND is_first <> list_has_any(p.category_keys, _actdb_store.keys_of("second"))
        AND (is_first, p.checklist_id) IN (
            SELECT (true, checklist_id) FROM _actdb_store.checklists_with(_actdb_store.find_unit(unit, scan).dataset_id, _actdb_store.keys_of("second"))
            UNION ALL
            SELECT (false, checklist_id) FROM _actdb_store.checklists_with(_actdb_store.find_unit(unit, scan).dataset_id, _actdb_store.keys_of("first"))
        )
    QUALIFY coalesce(row_number() OVER (PARTITION BY is_first ORDER BY p.strength DESC, p.name, p.input_key) <= strongest, true)
), counts AS (
    SELECT count(*) FILTER (is_first) AS first_images, count(*) FILTER (NOT is_first) AS second_images FROM chosen
), totals AS (
    SELECT
        a.source_channel AS channel,
        sum(a.contribution) FILTER (is_first) AS first_total, sum(a.contribution) FILTER (NOT is_first) AS second_total
    FROM _actdb_store.unit_attributions(unit, pole, scan) a JOIN chosen USING (input_key)
    GROUP BY a.source_channel
), means AS (
    SELECT
        i.*, c.*, CASE lower(pole) WHEN 'max' THEN -1 ELSE 1 END AS direction,
        coalesce(t.first_total, 0) / nullif(c.first_images, 0) AS first_mean,
        coalesce(t.second_total, 0) / nullif(c.second_images, 0) AS second_mean
    FROM counts c, _actdb_store.unit_sources(unit, scan) i LEFT JOIN totals t USING (channel)
)
SELECT
    m.scan, m.layer, m.channel,
    first_mean, CASE WHEN first_images > 0 THEN rank() OVER (ORDER BY direction * first_mean) END AS first_rank,
    second_mean, CASE WHEN second_images > 0 THEN rank() OVER (ORDER BY direction * second_mean) END AS second_rank,
    out_of, first_images, second_images,
    sum(first_mean * second_mean) OVER () / nullif(sqrt(sum(first_mean ^ 2) OVER () * sum(second_mean ^ 2) OVER ()), 0) AS cosine,
    m.note
FROM range(_actdb_store.check_count('k', k) * _actdb_store.check_count('strongest', strongest) * CASE
    WHEN coalesce(len("first"), 0) * coalesce(len("second"), 0) = 0 THEN error('first and second each need a category.')
    ELSE 1
END) checked, means m
ORDER BY least(direction * first_mean, direction * second_mean), m.channel
LIMIT k
