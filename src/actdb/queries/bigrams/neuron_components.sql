-- Why a neuron tells known phrases from unknown ones: its mean activation split among the heads, direct path and bias.
--
-- The shares are exact, so each column sums to the neuron's row in separating_neurons.
-- @param neuron BIGINT: a layer-0 neuron, such as 2946
-- @param phrase_list VARCHAR = NULL: the list; the only one if NULL
SELECT
    _actdb_store.find_phrase_list(phrase_list).name AS phrase_list, neuron AS neuron, c.component, c.head,
    c.mean_known, c.mean_unknown, c.mean_known - c.mean_unknown AS difference
FROM range(
    _actdb_store.check_phrase_list(phrase_list)
    * _actdb_store.check_neuron(neuron, _actdb_store.find_phrase_list(phrase_list).model_neurons)
) checked, (
    SELECT
        CASE place WHEN 1 THEN 'bias' WHEN 2 THEN 'direct' ELSE concat('head 0.', place - 3) END AS component,
        CASE WHEN place > 2 THEN place - 3 END AS head,
        avg(share) FILTER (is_known) AS mean_known,
        avg(share) FILTER (NOT is_known) AS mean_unknown
    FROM (
        SELECT p.is_known, unnest([s.bias, s.direct] || s.heads) AS share, unnest(range(1, len(s.heads) + 3)) AS place
        FROM _actdb_store.phrase_activations s JOIN _actdb_store.phrases p USING (list_id, phrase_number)
        WHERE s.list_id = _actdb_store.find_phrase_list(phrase_list).list_id AND s.neuron = neuron
    )
    GROUP BY place
) c
ORDER BY difference DESC, c.component
