-- In these macros `r` is the value of find_run.

CREATE OR REPLACE MACRO _actdb_store.check_examined(r) AS
    CASE WHEN NOT (r).is_examined THEN error(_actdb_store.examining_advice(r, 0)) ELSE 1 END;

-- The expected pairs of two capitalised tokens within the limits. A NULL limit is no limit. A pair that was not tried in
-- the second context gets the familiarity that it has from the first alone.
CREATE OR REPLACE MACRO _actdb_store.name_pairs(r, min_logprob, min_lift, min_familiarity, min_ending, max_inside) AS TABLE
SELECT
    e.first_id, e.second_id, n.rest, e.logprob, _actdb_store.lift(e.logprob, p, q) AS lift,
    coalesce(f.familiarity, p.start_logprob + e.logprob - ln(2)::FLOAT) AS familiarity, n.ending, p.inside_share
FROM range(_actdb_store.check_examined(r) * _actdb_store.check_that(
    coalesce(min_logprob >= _actdb_store.confirming_logprob(), true),
    concat('A run holds only pairs with a logprob above ', _actdb_store.confirming_logprob(), ', so min_logprob cannot be lower.')
)) checked, _actdb_store.expected_pairs e
JOIN _actdb_store.token_priors p ON p.run_id = (r).run_id AND p.token_id = e.first_id AND p.is_capitalised
JOIN _actdb_store.token_priors q ON q.run_id = (r).run_id AND q.token_id = e.second_id AND q.is_capitalised
LEFT JOIN _actdb_store.familiar_pairs f ON f.run_id = (r).run_id AND f.first_id = e.first_id AND f.second_id = e.second_id
LEFT JOIN _actdb_store.name_endings n ON n.run_id = (r).run_id AND n.first_id = e.first_id AND n.second_id = e.second_id
WHERE e.run_id = (r).run_id AND e.first_id <> e.second_id
    AND (min_logprob IS NULL OR e.logprob > min_logprob)
    AND (min_lift IS NULL OR _actdb_store.lift(e.logprob, p, q) > min_lift)
    AND (min_familiarity IS NULL OR coalesce(f.familiarity, p.start_logprob + e.logprob - ln(2)::FLOAT) > min_familiarity)
    AND coalesce(n.ending > min_ending, true)
    AND (max_inside IS NULL OR p.inside_share < max_inside);

-- Each row of the named table, which has a first_id and a second_id, with the circuit's verdict on that pair. The terms
-- are stored for each token, so this reads far less than `explained`.
CREATE OR REPLACE MACRO _actdb_store.with_circuit_verdict(wanted, r, min_contribution) AS TABLE
SELECT w.*, _actdb_store.circuit_verdict(
    _actdb_store.failed_test(
        r, c.first_id IS NOT NULL, w.first_id, w.second_id,
        _actdb_store.score_above(b.query, a.key, u.mean_key), _actdb_store.score_above(b.query, a.key, b.key)
    ),
    coalesce(c.head_term + c.direct_term, p.head_term + q.direct_term), min_contribution
) AS circuit_verdict
FROM query_table(wanted) w
JOIN _actdb_store.runs u ON u.run_id = (r).run_id
JOIN _actdb_store.token_factors a ON a.circuit_id = (r).circuit_id AND a.token_id = w.first_id
JOIN _actdb_store.token_factors b ON b.circuit_id = (r).circuit_id AND b.token_id = w.second_id
JOIN _actdb_store.token_priors p ON p.run_id = (r).run_id AND p.token_id = w.first_id
JOIN _actdb_store.token_priors q ON q.run_id = (r).run_id AND q.token_id = w.second_id
LEFT JOIN _actdb_store.candidates c
    ON c.run_id = (r).run_id AND c.neuron = (r).neurons[1] AND c.first_id = w.first_id AND c.second_id = w.second_id;
