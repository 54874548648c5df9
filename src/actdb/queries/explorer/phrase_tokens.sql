-- The ways to spell a phrase with one token or two, likeliest first.
--
-- The leading space may be left out, and letter case may differ; is_exact says that the case is as typed. second is
-- NULL where one token is enough. These are spellings in the vocabulary: the tokenizer itself picks only one of them.
-- @param phrase VARCHAR: such as 'Harry Potter'; ␣ stands for a space
-- @param run VARCHAR = NULL: the run; the default or only one if NULL
WITH typed AS (
    SELECT DISTINCT unnest([t.text, ' ' || ltrim(t.text)]) AS whole
    FROM range(_actdb_store.check_run(run)) checked, (SELECT replace(replace(phrase, ' ␣', ' '), '␣', ' ') AS text) t
    WHERE length(t.text) <= 1000
), splits AS (
    SELECT whole, whole[:cut] AS head, whole[cut + 1:] AS tail
    FROM (SELECT whole, unnest(range(1, length(whole) + 1)) AS cut FROM typed)
), vocabulary AS (
    SELECT t.token_id, t.text FROM _actdb_store.tokens t WHERE t.model_id = _actdb_store.find_run(run).model_id
)
SELECT
    _actdb_store.find_run(run).name AS run, a.token_id AS first_id, b.token_id AS second_id, a.text AS "first", b.text AS "second",
    concat(a.text, b.text) = s.whole AS is_exact
FROM splits s
JOIN vocabulary a ON lower(a.text) = lower(s.head)
LEFT JOIN vocabulary b ON lower(b.text) = lower(s.tail)
WHERE s.tail = '' OR b.token_id IS NOT NULL
ORDER BY is_exact DESC, s.tail = '' DESC, starts_with(a.text, ' ') DESC, a.token_id + coalesce(b.token_id, 0), a.token_id
