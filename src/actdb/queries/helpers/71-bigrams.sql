-- In these macros `r` is the value of find_run.

CREATE OR REPLACE MACRO _actdb_store.check_shape(shape) AS CASE WHEN lower(shape) IN ('any', 'spaced', 'capitalised', 'capitalized')
    THEN 1 ELSE error(concat('shape is ''any'', ''spaced'' or ''capitalised'', not ''', shape, '''.')) END;

-- For a message: the command that makes a run like `r`.
CREATE OR REPLACE MACRO _actdb_store.run_command(r, neurons, margin, name) AS concat(
    '`', (r).command, ' --neuron ', list_aggregate(neurons, 'string_agg', ' --neuron '), ' --margin ' || nullif(margin, 4),
    ' --run ' || _actdb_store.shell_word(name), '`'
);

CREATE OR REPLACE MACRO _actdb_store.check_candidates(r, neurons, shape, min_margin, min_self_margin, needs_model) AS CASE
    WHEN NOT list_has_all((r).neurons, neurons) THEN error(concat(
        'Run ', (r).name, ' stores terms for neurons ', (r).neurons::VARCHAR, ' only. Make another run with ',
        _actdb_store.run_command(r, neurons, (r).margin, NULL), ', or ask explain_bigram, which takes any neuron.'
    ))
    WHEN needs_model AND NOT (r).is_confirmed THEN error(concat(
        'Run ', (r).name, ' was made with --no-confirm, so it has no logprob or activation. Add them with ',
        _actdb_store.run_command(r, (r).neurons, (r).margin, (r).name), ', or ask for known_bigrams(confirmed_only := false).'
    ))
    WHEN min_margin < (r).margin THEN error(concat(
        'Run ', (r).name, ' holds only pairs with a margin above ', (r).margin, '. For more, make another run with ',
        _actdb_store.run_command(r, (r).neurons, min_margin, NULL), '.'
    ))
    WHEN min_self_margin < 0 THEN error('A run holds only pairs with a self_margin above 0, so min_self_margin cannot be negative.')
    ELSE _actdb_store.check_shape(shape)
END;

CREATE OR REPLACE MACRO _actdb_store.chosen_neurons(r, neuron, neurons) AS CASE
    WHEN coalesce(len(list_distinct(neurons)), 0) = 0 THEN [coalesce(neuron, (r).neurons[1])]
    ELSE list_sort(list_distinct(list_append(neurons, neuron)))
END;

CREATE OR REPLACE MACRO _actdb_store.tokens_shaped(r, shape) AS TABLE
SELECT t.token_id, t.text FROM _actdb_store.tokens t
WHERE t.model_id = (r).model_id
    AND regexp_matches(t.text, CASE lower(shape) WHEN 'any' THEN '' WHEN 'spaced' THEN '^ ' ELSE '^ \p{Lu}' END);

-- A run's stored pairs within the limits, strongest first, with each term averaged over the neurons. A NULL limit is
-- no limit. logprob is above `logprob_floor` and at most `logprob_ceiling`.
CREATE OR REPLACE MACRO _actdb_store.ranked_candidates(
    r, neurons, shape, k, min_contribution, min_activation, min_margin, min_self_margin, logprob_floor, logprob_ceiling
) AS TABLE
SELECT
    (r).name AS run, p.first_id, p.second_id, a.text || b.text AS text, _actdb_store.shown_pair(a.text, b.text) AS tokens,
    p.margin, p.self_margin, CASE WHEN len(neurons) = 1 THEN neurons[1]::INTEGER END AS neuron, p.head_term, p.direct_term,
    p.head_term + p.direct_term AS contribution, p.activation, p.logprob,
    p.logprob > _actdb_store.confirming_logprob() AS confirmed, neurons::INTEGER[] AS neurons
FROM range(_actdb_store.check_count('k', k) * _actdb_store.check_candidates(
    r, neurons, shape, min_margin, min_self_margin, coalesce(logprob_floor, logprob_ceiling, min_activation) IS NOT NULL
)) checked, (
    -- The optimiser keeps one of these two.
    SELECT c.* EXCLUDE (run_id, neuron) FROM _actdb_store.candidates c
    WHERE len(neurons) = 1 AND c.run_id = (r).run_id AND c.neuron = neurons[1]
    UNION ALL
    SELECT
        c.first_id, c.second_id, c.margin, c.self_margin,
        avg(c.head_term)::FLOAT, avg(c.direct_term)::FLOAT, avg(c.activation)::FLOAT, c.logprob
    FROM _actdb_store.candidates c
    WHERE len(neurons) > 1 AND c.run_id = (r).run_id AND list_contains(neurons, c.neuron)
        AND c.first_id IN (SELECT token_id FROM _actdb_store.tokens_shaped(r, shape))
        AND c.second_id IN (SELECT token_id FROM _actdb_store.tokens_shaped(r, shape))
    GROUP BY c.first_id, c.second_id, c.margin, c.self_margin, c.logprob
) p
JOIN _actdb_store.tokens_shaped(r, shape) a ON a.token_id = p.first_id
JOIN _actdb_store.tokens_shaped(r, shape) b ON b.token_id = p.second_id
WHERE (min_contribution IS NULL OR p.head_term + p.direct_term > min_contribution)
    AND (min_activation IS NULL OR p.activation > min_activation)
    AND (min_margin IS NULL OR p.margin > min_margin)
    AND (min_self_margin IS NULL OR p.self_margin > min_self_margin)
    AND (logprob_floor IS NULL OR p.logprob > logprob_floor)
    AND (logprob_ceiling IS NULL OR p.logprob <= logprob_ceiling)
ORDER BY p.head_term + p.direct_term DESC, p.first_id, p.second_id
LIMIT k;

-- The head's score from a second token's query to a first token's key, less its score for another key.
CREATE OR REPLACE MACRO _actdb_store.score_above(query, key, other_key) AS
    list_inner_product(query, key) - list_inner_product(query, other_key);

-- Why the filter rejected a pair, or NULL for a candidate. Whether it is stored decides, since the terms are rounded.
CREATE OR REPLACE MACRO _actdb_store.failed_test(r, is_stored, first_id, second_id, margin, self_margin) AS CASE
    WHEN is_stored THEN NULL
    WHEN greatest(first_id, second_id) >= (r).vocab THEN 'vocab'
    WHEN margin <= (r).margin AND self_margin <= 0 THEN 'margin and self_margin'
    WHEN margin - (r).margin < self_margin THEN 'margin'
    ELSE 'self_margin'
END;

CREATE OR REPLACE MACRO _actdb_store.circuit_verdict(failed_test, contribution, min_contribution) AS CASE
    WHEN failed_test = 'vocab' THEN 'not examined'
    WHEN failed_test IS NULL AND contribution > min_contribution THEN 'noticed'
    WHEN contribution > min_contribution THEN 'fails ' || failed_test
    ELSE concat('fails ', replace(failed_test, ' and', ',') || ' and ', 'contribution')
END;

-- For a message: how to have the whole model examine a first token.
CREATE OR REPLACE MACRO _actdb_store.examining_advice(r, first_id) AS CASE
    WHEN first_id >= (r).vocab THEN concat(
        'Run ', (r).name, ' holds only the first ', (r).vocab, ' tokens. Make one of them all with ',
        regexp_replace(_actdb_store.run_command(r, (r).neurons, (r).margin, NULL), ' --vocab \d+', ''), '.'
    )
    ELSE concat(
        'Run ', (r).name, ' did not run the whole model on every first token. Fill that in with ',
        _actdb_store.run_command(r, (r).neurons, (r).margin, (r).name), '.'
    )
END;

-- The columns of `bigrams` and both verdicts, for each first_id, second_id and neuron of the named table.
CREATE OR REPLACE MACRO _actdb_store.explained(wanted, r) AS TABLE
WITH asked AS MATERIALIZED (FROM query_table(wanted)),
terms AS (
    SELECT
        w.first_id, w.second_id, w.neuron::INTEGER AS neuron,
        _actdb_store.score_above(b.query, a.key, u.mean_key) AS margin,
        _actdb_store.score_above(b.query, a.key, b.key) AS self_margin,
        list_inner_product(a.value, n.head_reader) AS head_term,
        list_inner_product(e.embedding, v.weights) + list_inner_product(b.self_value, n.self_reader) AS direct_term
    FROM asked w
    JOIN _actdb_store.runs u ON u.run_id = (r).run_id
    JOIN _actdb_store.token_factors a ON a.circuit_id = (r).circuit_id AND a.token_id = w.first_id
    JOIN _actdb_store.token_factors b ON b.circuit_id = (r).circuit_id AND b.token_id = w.second_id
    JOIN _actdb_store.neuron_factors n ON n.circuit_id = (r).circuit_id AND n.neuron = w.neuron
    JOIN _actdb_store.token_embeddings e ON e.model_id = (r).model_id AND e.token_id = w.second_id
    JOIN _actdb_store.neuron_weights v ON v.model_id = (r).model_id AND v.neuron = w.neuron
),
stored AS (
    SELECT c.first_id, c.second_id, map(list(c.neuron), list(c.activation)) AS activations, min(c.logprob) AS logprob
    FROM _actdb_store.candidates c SEMI JOIN asked w ON w.first_id = c.first_id AND w.second_id = c.second_id
    WHERE c.run_id = (r).run_id
    GROUP BY c.first_id, c.second_id
)
SELECT
    (r).name AS run, t.first_id, t.second_id, a.text || b.text AS text, _actdb_store.shown_pair(a.text, b.text) AS tokens,
    t.margin, t.self_margin, t.neuron, t.head_term, t.direct_term, t.head_term + t.direct_term AS contribution,
    s.activations[t.neuron] AS activation, coalesce(s.logprob, e.logprob) AS logprob,
    s.logprob > _actdb_store.confirming_logprob() AS confirmed,
    _actdb_store.failed_test(r, s.first_id IS NOT NULL, t.first_id, t.second_id, t.margin, t.self_margin) AS failed_test,
    _actdb_store.lift(coalesce(s.logprob, e.logprob), p, q) AS lift,
    CASE
        WHEN coalesce(s.logprob, e.logprob) > _actdb_store.confirming_logprob() THEN 'expected'
        WHEN s.logprob IS NOT NULL OR ((r).is_examined AND t.first_id < (r).vocab) THEN 'below the stored cut'
        ELSE 'not examined'
    END AS model_verdict,
    _actdb_store.circuit_verdict(failed_test, contribution, _actdb_store.listing_contribution()) AS circuit_verdict,
    CASE WHEN 'not examined' IN (model_verdict, circuit_verdict)
        THEN _actdb_store.examining_advice(r, greatest(t.first_id, t.second_id))
    END AS advice
FROM terms t
JOIN _actdb_store.tokens a ON a.model_id = (r).model_id AND a.token_id = t.first_id
JOIN _actdb_store.tokens b ON b.model_id = (r).model_id AND b.token_id = t.second_id
LEFT JOIN stored s ON s.first_id = t.first_id AND s.second_id = t.second_id
LEFT JOIN _actdb_store.expected_pairs e ON e.run_id = (r).run_id AND e.first_id = t.first_id AND e.second_id = t.second_id
LEFT JOIN _actdb_store.token_priors p ON p.run_id = (r).run_id AND p.token_id = t.first_id
LEFT JOIN _actdb_store.token_priors q ON q.run_id = (r).run_id AND q.token_id = t.second_id;

-- The best k pairs of a run that have the token `given` in the place `side`, 'first' or 'second': the
-- expected ones by logprob, then the others by margin. When the first token is sought, its head term is added to the
-- margin, which otherwise favours tokens too rare to have been trained.
CREATE OR REPLACE MACRO _actdb_store.partners(side, given, shape, k, neuron, exact, run) AS TABLE
WITH token AS MATERIALIZED (
    SELECT f.token_id, f.query, f.key, u.mean_key, n.neuron AS chosen, n.head_reader, t.spelling
    FROM _actdb_store.tokens_named(given, NULL, 1, exact, run) t
    JOIN _actdb_store.runs u ON u.run_id = _actdb_store.find_run(run).run_id
    JOIN _actdb_store.token_factors f ON f.circuit_id = u.circuit_id AND f.token_id = t.first_id
    JOIN _actdb_store.neuron_factors n ON n.circuit_id = u.circuit_id AND n.neuron = coalesce(neuron, u.neurons[1])
),
pairs AS (
    SELECT
        CASE side WHEN 'first' THEN t.token_id ELSE f.token_id END AS first_id,
        CASE side WHEN 'first' THEN f.token_id ELSE t.token_id END AS second_id,
        t.chosen, t.spelling,
        CASE side
            WHEN 'first' THEN _actdb_store.score_above(f.query, t.key, t.mean_key)
            ELSE _actdb_store.score_above(t.query, f.key, t.mean_key) + list_inner_product(f.value, t.head_reader)
        END AS strength
    FROM token t, _actdb_store.token_factors f
    WHERE f.circuit_id = _actdb_store.find_run(run).circuit_id
),
expected AS (
    SELECT c.first_id, c.second_id, c.logprob
    FROM (
        -- A run from format 1 has only its candidates' logprobs.
        SELECT run_id, first_id, second_id, logprob FROM _actdb_store.expected_pairs
        UNION ALL
        SELECT run_id, first_id, second_id, logprob FROM _actdb_store.candidates
        WHERE NOT _actdb_store.find_run(run).is_examined AND candidates.neuron = _actdb_store.find_run(run).neurons[1]
    ) c
    JOIN token t ON t.token_id = CASE side WHEN 'first' THEN c.first_id ELSE c.second_id END
    WHERE c.run_id = _actdb_store.find_run(run).run_id AND c.logprob > _actdb_store.confirming_logprob()
),
best AS MATERIALIZED (
    SELECT p.first_id, p.second_id, p.chosen AS neuron, c.logprob, p.strength, p.spelling
    FROM pairs p
    JOIN _actdb_store.tokens_shaped(_actdb_store.find_run(run), shape) s
        ON s.token_id = CASE side WHEN 'first' THEN p.second_id ELSE p.first_id END
    LEFT JOIN expected c ON c.first_id = p.first_id AND c.second_id = p.second_id
    WHERE c.logprob IS NOT NULL OR s.token_id < _actdb_store.find_run(run).vocab
    ORDER BY c.logprob DESC NULLS LAST, p.strength DESC, p.first_id, p.second_id
    LIMIT k
)
SELECT e.*, b.spelling
FROM range(
    _actdb_store.check_run(run) * _actdb_store.check_count('k', k) * _actdb_store.check_shape(shape)
    * _actdb_store.check_neuron(neuron, _actdb_store.find_run(run).model_neurons)
) checked, _actdb_store.explained('best', _actdb_store.find_run(run)) e
JOIN best b ON b.first_id = e.first_id AND b.second_id = e.second_id
ORDER BY b.logprob DESC NULLS LAST, b.strength DESC, b.first_id, b.second_id;
