-- The strongest images or passages of each of a unit's facets. A sheet draws a row for each. Needs `actdb ingest attributions`.
-- @param unit VARCHAR: the unit, such as mixed4e:55 or 4e:55
-- @param k BIGINT = 8: how many of each facet; NULL for all
-- @param scan VARCHAR = NULL: the scan; the default or only one if NULL
WITH shown AS MATERIALIZED (
    FROM _actdb_store.facet_peaks(unit, scan) p
    QUALIFY coalesce(row_number() OVER (PARTITION BY p.facet ORDER BY p.rank) <= k, true)
)
SELECT f.facet, d.*
FROM range(_actdb_store.check_count('k', k)) checked, _actdb_store.described_peaks('shown', 'max') d JOIN shown f USING (rank)
ORDER BY f.facet, d.rank
