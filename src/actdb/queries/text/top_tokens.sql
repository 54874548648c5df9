-- The tokens that a unit fires on most.
--
-- It looks at the token under each of the unit's strongest peaks, one for each passage. A peak weighs as much as it
-- stands above the weakest of them, so a few clear peaks outweigh many faint ones. share is the token's part of that
-- weight. chance_share is its part of all the tokens in those passages, which is what share would be if peaks fell anywhere.
-- @param unit VARCHAR: the unit, such as mlp6:1237
-- @param k BIGINT = 20: how many tokens; NULL for all
-- @param pole VARCHAR = 'max': 'max' for the highest values, 'min' for the lowest
-- @param containing VARCHAR[] = []: keep passages with any of these categories
-- @param excluding VARCHAR[] = []: drop passages with any of these categories
-- @param strongest BIGINT = 200: how many passages to look at; NULL for all
-- @param scan VARCHAR = NULL: the scan; the default or only one if NULL
WITH top AS MATERIALIZED (FROM _actdb_store.ranking(unit, strongest, CASE _actdb_store.check_kind(_actdb_store.find_unit(unit, scan), 'text') WHEN 1 THEN pole END, containing, excluding, scan)), counted AS (
    SELECT
        p.scan, p.layer, p.channel, p.token, p.note, count(*) AS peaks, avg(p.value)::FLOAT AS mean_value,
        arg_min(p.value, p.rank) AS top_value, min(p.rank) AS best_rank, round(sum(p.strength::DOUBLE - (SELECT min(strength) FROM top)), 9) AS weight
    FROM _actdb_store.passage_peaks('top') p GROUP BY ALL
), seen AS (
    SELECT token, count(*) / sum(count(*)) OVER () AS share
    FROM _actdb_store.tokens_of('top', _actdb_store.find_unit(unit, scan).layer_id) GROUP BY token
)
SELECT
    row_number() OVER (ORDER BY c.weight DESC, c.peaks DESC, c.best_rank) AS rank, c.scan, c.layer, c.channel, lower(pole) AS pole,
    c.token, coalesce(c.weight / nullif(sum(c.weight) OVER (), 0), c.peaks / sum(c.peaks) OVER ()) AS share, seen.share AS chance_share,
    c.peaks, c.top_value, c.mean_value, c.note
FROM range(_actdb_store.check_count('k', k)) checked, counted c JOIN seen USING (token)
ORDER BY rank
LIMIT k
