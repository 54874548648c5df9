-- What share of the names that the model knows the study's circuit notices, and which of its tests loses the others.
--
-- There is a row for each set of tests that are failed together. The names are those of known_names, with the same thresholds.
-- shuffled_share is what chance gives: the same share among pairs made by giving each name another's second token.
-- @param min_contribution DOUBLE = 4: a candidate is noticed if its contribution is above this
-- @param min_logprob DOUBLE = -6.5: keep pairs whose logprob is above this, which cannot be lower
-- @param min_lift DOUBLE = 4: keep pairs whose lift is above this
-- @param min_familiarity DOUBLE = -16.3: keep pairs whose familiarity is above this
-- @param min_ending DOUBLE = -0.8: keep pairs whose ending is above this, or that were not completed
-- @param max_inside DOUBLE = 0.8: keep pairs whose inside_share is below this
-- @param run VARCHAR = NULL: the run; the default or only one if NULL
WITH listed AS MATERIALIZED (
    SELECT p.first_id, p.second_id, row_number() OVER (ORDER BY md5(concat(p.first_id, ' ', p.second_id))) AS place
    FROM range(_actdb_store.check_run(run)) checked,
        _actdb_store.name_pairs(_actdb_store.find_run(run), min_logprob, min_lift, min_familiarity, min_ending, max_inside) p
), pairs AS (
    SELECT first_id, second_id, true AS is_name FROM listed
    UNION ALL
    SELECT a.first_id, b.second_id, false FROM listed a JOIN listed b ON b.place = a.place + 1
    ANTI JOIN listed c ON c.first_id = a.first_id AND c.second_id = b.second_id
)
SELECT
    any_value(_actdb_store.find_run(run).name) AS run, circuit_verdict, count(*) FILTER (is_name) AS names,
    names / sum(count(*) FILTER (is_name)) OVER () AS share,
    count(*) FILTER (NOT is_name) / nullif(sum(count(*) FILTER (NOT is_name)) OVER (), 0) AS shuffled_share
FROM _actdb_store.with_circuit_verdict('pairs', _actdb_store.find_run(run), min_contribution)
GROUP BY circuit_verdict
ORDER BY circuit_verdict = 'noticed' DESC, names DESC, circuit_verdict
