-- Images or passages from all through a unit's range, not only its top. As a sheet, each quantile is a row.
--
-- A quantile's sample is the k images ranked nearest to it, so it is the same every time. Quantile 1 is the far end of
-- the pole, and quantile_value is the value there. Silent images count, and have no place. The other columns are those
-- of top_images or top_passages.
-- @param unit VARCHAR: the unit, such as mixed4e:55 or 4e:55
-- @param quantiles DOUBLE[] = [1, 0.99, 0.95, 0.75, 0.5, 0.25, 0]: where to sample, each from 0 to 1
-- @param k BIGINT = 8: how many images at each quantile
-- @param pole VARCHAR = 'max': 'max' for the highest values, 'min' for the lowest
-- @param containing VARCHAR[] = []: keep images with any of these categories
-- @param excluding VARCHAR[] = []: drop images with any of these categories
-- @param scan VARCHAR = NULL: the scan; the default or only one if NULL
WITH sorted AS MATERIALIZED (
    SELECT p.*, rank() OVER by_strength AS first_of_tie, row_number() OVER by_strength AS place
    FROM _actdb_store.filtered_peaks(unit, pole, containing, excluding, scan) p
    WINDOW by_strength AS (ORDER BY p.strength DESC)
), wanted AS MATERIALIZED (
    SELECT q.quantile, (1 - q.quantile) * (n.images - 1) AS place, unnest(range(least(k, n.images))) + 1
        + greatest(least(round((1 - q.quantile) * (n.images - 1))::BIGINT - (k - 1) // 2, n.images - k), 0) AS rank
    FROM (SELECT DISTINCT unnest(quantiles) AS quantile) q, (SELECT count(*) AS images FROM sorted) n
), near AS MATERIALIZED (
    FROM sorted WHERE place IN (SELECT unnest([rank, floor(place)::BIGINT + 1, ceil(place)::BIGINT + 1]) FROM wanted)
), named AS MATERIALIZED (
    -- Only the ties that a sample touches need their names.
    SELECT s.*, i.name, s.first_of_tie - 1 + row_number() OVER (PARTITION BY s.first_of_tie ORDER BY i.name, input_key) AS rank
    FROM (FROM sorted SEMI JOIN near USING (first_of_tie)) s JOIN _actdb_store.inputs i USING (input_key)
    QUALIFY rank IN (SELECT rank FROM wanted)
)
SELECT w.quantile, r.*, (before.value + (w.place - floor(w.place)) * (after.value - before.value))::FLOAT AS quantile_value
FROM range(
    _actdb_store.check_that(k >= 0, 'k is a number of images, 0 or more.') * _actdb_store.check_that(
        len(quantiles) <= 1000 AND list_bool_and([coalesce(q BETWEEN 0 AND 1, false) FOR q IN quantiles]),
        'quantiles is a list of 1 to 1,000 numbers, each from 0 to 1.'
    )
) checked, wanted w
JOIN _actdb_store.described_peaks('named', pole) r ON r.rank = w.rank
JOIN near before ON before.place = floor(w.place)::BIGINT + 1
JOIN near after ON after.place = ceil(w.place)::BIGINT + 1
ORDER BY w.quantile DESC, r.rank
