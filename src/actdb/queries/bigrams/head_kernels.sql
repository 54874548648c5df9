-- Where each layer-0 head attends from position alone, most local first.
--
-- kernel is the attention at distance 0, 1, 2 and so on if every token is the mean token; local_attention is its sum,
-- and a head is_local if that is over a half. same_token is the reverse: with position taken away, the attention that a
-- token gives to itself among 500 others. A head where that is near 1 can serve as the self head.
-- @param span BIGINT = 6: how many of the last tokens count as local
-- @param model VARCHAR = NULL: the language model; the only one if NULL
SELECT
    m.name AS model, h.head, list_sum(h.kernel[:span])::FLOAT AS local_attention, local_attention > 0.5 AS is_local,
    h.same_token, h.kernel[:span] AS kernel
FROM range(
    _actdb_store.check_choice('model', model, map_keys(_actdb_store.language_models_by_name()), 'phrases')
    * _actdb_store.check_count('span', span)
) checked, _actdb_store.head_kernels h JOIN _actdb_store.language_models m USING (model_id)
WHERE m.model_id = _actdb_store.language_models_by_name()[concat(model)]
ORDER BY local_attention DESC, h.head
