-- From what a user typed to tokens. People type names, so letter case, accents and spaces need not be the model's.

CREATE OR REPLACE MACRO _actdb_store.bare(text) AS lower(strip_accents(trim(text)));

CREATE OR REPLACE MACRO _actdb_store.tidy(text) AS
    regexp_replace(trim(regexp_replace(nfc_normalize(text), '[\s\p{Z}␣]+', ' ', 'g')), '\p{Cf}', '', 'g');

CREATE OR REPLACE MACRO _actdb_store.quoted_tokens(one, two) AS concat('''', one, '''', ' + ''' || two || '''');

-- Every way to read `one` and `two` as tokens, best first. If `two` is NULL, `one` is a phrase of up to `most` tokens.
--
-- Text that is exactly some tokens is read so if it has a space or ␣ in front, or if nothing says that it is words:
-- neither its capitals, nor a spaced spelling that the model expects. Otherwise the model's own spelling wins.
CREATE OR REPLACE MACRO _actdb_store.spellings(one, two, most, exact, r) AS TABLE
WITH vocabulary AS MATERIALIZED (
    SELECT t.token_id, t.text, t.bytes, _actdb_store.bare(t.text) AS bare FROM _actdb_store.tokens t WHERE t.model_id = (r).model_id
), splits AS (
    SELECT _actdb_store.tidy(one) AS head, _actdb_store.tidy(two) AS tail WHERE two IS NOT NULL
    UNION ALL
    SELECT whole[:cut], nullif(whole[cut + 1:], '')
    FROM (SELECT _actdb_store.tidy(one) AS whole, unnest(range(1, least(length(whole), 200) + 1)) AS cut)
    WHERE two IS NULL AND whole[cut] <> ' ' AND (most > 1 OR cut = length(whole))
), verbatim AS (
    SELECT
        arg_min(v.token_id, v.bytes = encode(one)) FILTER (v.text = replace(one, '␣', ' ') OR v.bytes = encode(one)) AS first_id,
        arg_min(v.token_id, v.bytes = encode(two)) FILTER (v.text = replace(two, '␣', ' ') OR v.bytes = encode(two)) AS second_id
    FROM vocabulary v
), readings AS MATERIALIZED (
    SELECT first_id, second_id, bool_or(way = 'verbatim') AS is_verbatim, bool_or(is_as_typed) AS is_as_typed, if(bool_or(way <> 'name'), NULL, min(name)) AS name
    FROM (
        SELECT first_id, second_id, 'verbatim' AS way, true AS is_as_typed, NULL AS name
        FROM verbatim WHERE first_id IS NOT NULL AND (second_id IS NULL) = (two IS NULL)
        UNION ALL
        SELECT a.token_id, b.token_id, 'near', trim(a.text) = s.head AND trim(b.text) IS NOT DISTINCT FROM trim(s.tail), NULL
        FROM splits s
        JOIN vocabulary a ON a.bare = _actdb_store.bare(s.head)
        LEFT JOIN vocabulary b ON b.bare = _actdb_store.bare(s.tail)
        WHERE s.head <> '' AND s.tail IS DISTINCT FROM '' AND (s.tail IS NULL) = (b.token_id IS NULL)
            AND (two IS NOT NULL OR starts_with(s.tail, ' ') IS NOT DISTINCT FROM starts_with(b.text, ' '))
        UNION ALL
        -- The second token may have another case than in the stored name, as in ' Leonardo da Vinci'.
        SELECT n.first_id, other.token_id, 'name', false, a.text || other.text || n.rest
        FROM _actdb_store.name_endings n JOIN vocabulary a ON a.token_id = n.first_id JOIN vocabulary b ON b.token_id = n.second_id
        JOIN vocabulary other ON other.bare = b.bare AND starts_with(other.text, ' ')
        WHERE n.run_id = (r).run_id AND most > 1
            AND _actdb_store.bare(replace(a.text || b.text || n.rest, '-', ' '))
                = _actdb_store.bare(_actdb_store.tidy(replace(concat(one, ' ', two), '-', ' ')))
    )
    WHERE way = 'verbatim' OR exact IS NOT true
    GROUP BY ALL
), judged AS (
    SELECT
        g.*, a.text AS "first", b.text AS "second",
        starts_with(a.text, ' ') AND (two IS NULL OR starts_with(b.text, ' ')) AS is_spaced,
        -- How likely the model is to write it. NULL for a pair that it does not expect.
        CASE WHEN is_spaced THEN p.start_logprob + if(g.second_id IS NULL, 0, e.logprob) END AS likelihood,
        max(likelihood) OVER () IS NOT NULL AS has_expected
    FROM readings g
    JOIN vocabulary a ON a.token_id = g.first_id
    LEFT JOIN vocabulary b ON b.token_id = g.second_id
    LEFT JOIN _actdb_store.token_priors p ON p.run_id = (r).run_id AND p.token_id = g.first_id
    LEFT JOIN _actdb_store.expected_pairs e ON e.run_id = (r).run_id AND e.first_id = g.first_id AND e.second_id = g.second_id
)
SELECT
    *,
    row_number() OVER (ORDER BY
        is_verbatim AND (
            regexp_matches(one, '^[ ␣]') OR coalesce(regexp_matches(two, '^[ ␣]'), false) AND NOT regexp_matches(one, '^\p{Lu}')
            OR NOT (
                regexp_matches(one, '^\p{Lu}') AND coalesce(regexp_matches(two, '^ ?\p{Lu}'), true)
                OR two IS NOT NULL AND has_expected
            )
        ) DESC,
        -- A single token beats the same letters in two.
        second_id IS NULL DESC, likelihood IS NOT NULL DESC, is_spaced DESC, is_as_typed DESC,
        -- Where the model knows a word with accents and without, the typed ones are kept.
        contains(lower(_actdb_store.tidy(concat(one, ' ', two))), lower(trim(concat("first", "second")))) DESC, likelihood DESC,
        first_id + coalesce(second_id, 0), first_id
    ) AS rank
FROM judged;

-- One row: the best reading as `tokens` tokens, and a note if it is not what was typed or if the model prefers another.
-- There are too many tokens for a constant, so the error is raised here, in a value that the caller must join on and the
-- optimiser therefore cannot drop.
CREATE OR REPLACE MACRO _actdb_store.tokens_named(one, two, tokens, exact, run) AS TABLE
SELECT
    CASE WHEN (best.first_id IS NULL OR tokens = 2 AND single IS NOT NULL) AND _actdb_store.check_run(run) = 1 THEN error(concat(
        CASE
            WHEN two IS NOT NULL AND EXISTS (
                FROM _actdb_store.tokens t
                WHERE t.model_id = _actdb_store.find_run(run).model_id
                    AND (t.text = one OR exact IS NOT true AND lower(trim(t.text)) = lower(_actdb_store.tidy(one)))
            ) THEN concat('''', two, ''' is not one token of this model.')
            WHEN tokens = 1 OR one IS NULL OR two IS NOT NULL THEN concat('''', one, ''' is not one token of this model.')
            WHEN single IS NOT NULL THEN concat(
                '''', one, ''' is the one token ''', single."first", ''', not a pair. bigram_completions and bigram_predecessors give its pairs.'
            )
            WHEN exact THEN concat('With exact, give each of the two tokens as an argument of its own.')
            ELSE concat(
                '''', one, ''' takes more than two tokens, and is not in known_names. The model may still know it: ',
                'only pairs of tokens are stored. Try bigram_completions on its first word, or bigram_predecessors on its last.'
            )
        END,
        ' The tokens view lists every token.'
    )) ELSE best.first_id END AS first_id,
    best.second_id,
    nullif(concat_ws(' ',
        CASE WHEN NOT best.is_verbatim AND (two IS NOT NULL OR NOT best.is_as_typed) THEN concat(
            'Read as ', _actdb_store.quoted_tokens(best."first", best."second"), ', which starts ''' || best.name || '''',
            ', not as typed.'
        ) END,
        CASE WHEN liked.rank <> best.rank
            THEN concat('The model prefers ', _actdb_store.quoted_tokens(liked."first", liked."second"), '.')
        END
    ), '') AS spelling
FROM (
    SELECT
        arg_min(s, s.rank) FILTER (fits) AS best, arg_max(s, s.likelihood) FILTER (fits) AS liked,
        arg_min(s, s.rank) FILTER (s.second_id IS NULL) AS single
    FROM (
        SELECT *, (second_id IS NULL) = (tokens = 1) AS fits FROM _actdb_store.spellings(one, two, tokens, exact, _actdb_store.find_run(run))
    ) s
);
