-- A unit's separate meanings: groups of its top 100 images or passages that are fed by different inputs.
--
-- One row means that no split was clear enough. silhouette says how cleanly the facet was split off, from 0 to 1, and
-- chance_silhouette is what a single group reaches one time in a hundred. With one facet they are of the best split tried.
-- labels are the categories that are half as common again in the facet as in all. own_inputs add most to this facet beyond
-- what they add to any other, and shared_inputs add most to all. Needs `actdb ingest attributions`.
-- @param unit VARCHAR: the unit, such as mixed4e:55 or 4e:55
-- @param k BIGINT = 5: the most labels and inputs in a list
-- @param scan VARCHAR = NULL: the scan; the default or only one if NULL
WITH members AS MATERIALIZED (
    SELECT p.facet, input_key, p.value, p.silhouette, p.chance_silhouette, t.categories
    FROM _actdb_store.facet_peaks(unit, scan) p LEFT JOIN _actdb_store.input_labels t USING (input_key)
), sizes AS MATERIALIZED (
    SELECT
        m.facet, count(*) AS images, count(m.categories) AS labelled, max(m.value) AS top_value,
        min(m.silhouette) AS silhouette, min(m.chance_silhouette) AS chance_silhouette
    FROM members m GROUP BY m.facet
), usual AS (
    SELECT category, count(*) / any_value(labelled) AS share
    FROM (
        SELECT unnest(t.categories) AS category, count(*) OVER () AS labelled FROM _actdb_store.input_labels t
        SEMI JOIN (FROM _actdb_store.layer_inputs WHERE layer_id = _actdb_store.find_unit(unit, scan).layer_id) USING (input_key)
    ) GROUP BY category
), labelled AS (
    SELECT facet, list(format('{} {:.0f}% ({:.0f}% of all)', category, 100 * own, 100 * u.share) ORDER BY own - u.share DESC, category) AS labels
    FROM (
        SELECT facet, category, count(*) / any_value(s.labelled) AS own
        FROM (SELECT facet, unnest(categories) AS category FROM members) JOIN sizes s USING (facet) GROUP BY facet, category
    ) JOIN usual u USING (category)
    WHERE own > 1.5 * u.share GROUP BY facet
), totals AS MATERIALIZED (
    SELECT m.facet, a.source_channel, sum(a.contribution) AS total
    FROM _actdb_store.unit_attributions(unit, 'max', scan) a JOIN members m USING (input_key) GROUP BY m.facet, a.source_channel
), means AS (
    SELECT
        facet, concat(u.source_layer, ':', source_channel) AS name, coalesce(t.total, 0) / s.images AS mean,
        mean - greatest(coalesce(max(mean) OVER (
            PARTITION BY source_channel ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING EXCLUDE CURRENT ROW
        ), 0), 0) AS lead,
        if(count(*) OVER (PARTITION BY source_channel) > 1, min(mean) OVER (PARTITION BY source_channel), 0) AS in_all
    FROM sizes s CROSS JOIN (SELECT DISTINCT source_channel FROM totals) LEFT JOIN totals t USING (facet, source_channel)
    JOIN _actdb_store.attributed_units u
        ON u.layer_id = _actdb_store.find_unit(unit, scan).layer_id AND u.channel = _actdb_store.channel_of(unit, scan)
), fed AS (
    SELECT
        facet, coalesce(list(name ORDER BY lead DESC, name) FILTER (lead > 0), []) AS own_inputs,
        coalesce(list(name ORDER BY in_all DESC, name) FILTER (in_all > 0), []) AS shared_inputs
    FROM means GROUP BY facet
)
SELECT
    s.facet, u.scan, u.layer, u.channel, s.images, s.top_value, coalesce(l.labels, [])[:coalesce(k, -1)] AS labels,
    f.own_inputs[:coalesce(k, -1)] AS own_inputs, f.shared_inputs[:coalesce(k, -1)] AS shared_inputs,
    s.silhouette, s.chance_silhouette, u.note
FROM range(_actdb_store.check_count('k', k)) checked, sizes s JOIN fed f USING (facet) LEFT JOIN labelled l USING (facet)
JOIN _actdb_store.units_of(_actdb_store.find_unit(unit, scan).layer_id) u ON u.channel = _actdb_store.channel_of(unit, scan)
ORDER BY s.facet
