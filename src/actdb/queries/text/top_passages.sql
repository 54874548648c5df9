-- The passages that drive a unit furthest, with the token at each peak.
--
-- peak_start and peak_end are that token's characters, and char_start is where the passage starts. All three count code
-- points in the document, from 0. position counts the passage's tokens. Ties break by document, then by place in it.
-- A passage has the categories of its document and of the spans in it. A label filter leaves out passages that nobody
-- checked for its categories, and a passage in which the unit is silent is never listed.
-- @param unit VARCHAR: the unit, such as mlp6:1237
-- @param k BIGINT = 20: how many passages; NULL for all
-- @param pole VARCHAR = 'max': 'max' for the highest values, 'min' for the lowest
-- @param containing VARCHAR[] = []: keep passages with any of these categories
-- @param excluding VARCHAR[] = []: drop passages with any of these categories
-- @param scan VARCHAR = NULL: the scan; the default or only one if NULL
WITH top AS (FROM _actdb_store.ranking(unit, k, CASE _actdb_store.check_kind(_actdb_store.find_unit(unit, scan), 'text') WHEN 1 THEN pole END, containing, excluding, scan))
SELECT
    p.rank, p.scan, p.layer, p.channel, p.passage_key, p.document, lower(pole) AS pole, p.value, p.token, p.peak_start, p.peak_end,
    p.text, p.categories, p.position, p.char_start, p.note
FROM _actdb_store.passage_peaks('top') p
ORDER BY p.rank
