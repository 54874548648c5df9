-- The names and set phrases that the whole model knows, the most familiar first.
--
-- Each row is a pair of capitalised tokens, text, and the name that it starts. logprob is the model's log-probability of
-- the second token after the first, and lift is how far that is above its usual one. familiarity is the log-probability
-- that the model writes the pair unprompted, and ending that it then writes the rest of the name and no more.
-- inside_share is how often the first token comes inside a name, as ' Angeles' does. found_by_circuit says whether the
-- pair is on the study's list, and circuit_verdict which tests it fails if not.
--
-- A threshold of NULL is no threshold. The pairs that a looser one adds may not have been completed: their name is NULL.
-- @param min_logprob DOUBLE = -6.5: keep pairs whose logprob is above this, which cannot be lower
-- @param min_lift DOUBLE = 4: keep pairs whose lift is above this
-- @param min_familiarity DOUBLE = -16.3: keep pairs whose familiarity is above this
-- @param min_ending DOUBLE = -0.8: keep pairs whose ending is above this, or that were not completed
-- @param max_inside DOUBLE = 0.8: keep pairs whose inside_share is below this
-- @param k BIGINT = NULL: how many names; NULL for all
-- @param run VARCHAR = NULL: the run; the default or only one if NULL
WITH listed AS MATERIALIZED (
    SELECT p.*
    FROM range(_actdb_store.check_run(run) * _actdb_store.check_count('k', k)) checked,
        _actdb_store.name_pairs(_actdb_store.find_run(run), min_logprob, min_lift, min_familiarity, min_ending, max_inside) p
    ORDER BY p.familiarity DESC, p.first_id, p.second_id
    LIMIT k
)
SELECT
    a.text || b.text AS text, a.text || b.text || n.rest AS name, n.logprob, n.lift, n.circuit_verdict = 'noticed' AS found_by_circuit,
    n.circuit_verdict, n.familiarity, n.ending, n.inside_share, _actdb_store.find_run(run).name AS run, n.first_id, n.second_id,
    _actdb_store.shown_pair(a.text, b.text) AS tokens
FROM _actdb_store.with_circuit_verdict('listed', _actdb_store.find_run(run), _actdb_store.listing_contribution()) n
JOIN _actdb_store.tokens a ON a.model_id = _actdb_store.find_run(run).model_id AND a.token_id = n.first_id
JOIN _actdb_store.tokens b ON b.model_id = _actdb_store.find_run(run).model_id AND b.token_id = n.second_id
ORDER BY n.familiarity DESC, n.first_id, n.second_id
