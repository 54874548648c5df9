-- The layer-0 neurons that best tell known phrases from unknown ones, by the difference of their mean activations.
--
-- effect_size is that difference in pooled standard deviations.
-- @param k BIGINT = 20: how many neurons; NULL for all
-- @param phrase_list VARCHAR = NULL: the list; the only one if NULL
SELECT
    row_number() OVER (ORDER BY n.mean_known - n.mean_unknown DESC, n.neuron) AS rank,
    _actdb_store.find_phrase_list(phrase_list).name AS phrase_list, n.neuron, n.mean_known, n.mean_unknown,
    n.mean_known - n.mean_unknown AS difference, (n.mean_known - n.mean_unknown) / nullif(n.spread, 0) AS effect_size
FROM range(_actdb_store.check_phrase_list(phrase_list) * _actdb_store.check_count('k', k)) checked, (
    SELECT
        s.neuron,
        avg(s.activation) FILTER (p.is_known) AS mean_known,
        avg(s.activation) FILTER (NOT p.is_known) AS mean_unknown,
        sqrt((var_samp(s.activation) FILTER (p.is_known) + var_samp(s.activation) FILTER (NOT p.is_known)) / 2) AS spread
    FROM _actdb_store.phrase_activations s JOIN _actdb_store.phrases p USING (list_id, phrase_number)
    WHERE s.list_id = _actdb_store.find_phrase_list(phrase_list).list_id
    GROUP BY s.neuron
) n
ORDER BY rank
LIMIT k
