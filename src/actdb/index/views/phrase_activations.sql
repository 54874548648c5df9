-- One row for each phrase and layer-0 neuron. bias + direct + list_sum(heads) is the activation.
SELECT
    l.name AS phrase_list,  -- The list's name.
    p.phrase_number,  -- The phrase's number in that list.
    a.text || b.text AS text,  -- Both tokens, escaped as in the tokens view.
    p.is_known,  -- Whether it is one that the model should know.
    s.neuron,  -- The layer-0 neuron.
    s.activation,  -- Its value before the nonlinearity, at the second token, in a real forward pass.
    s.bias,  -- The share of the biases: the neuron's own, and attention's.
    s.direct,  -- The share of the second token's embedding and position.
    s.heads  -- Each head's share. Lists count from 1, so head 7 is heads[8].
FROM _actdb_store.phrase_activations s
JOIN _actdb_store.phrases p USING (list_id, phrase_number)
JOIN _actdb_store.phrase_lists l USING (list_id)
JOIN _actdb_store.tokens a ON a.model_id = l.model_id AND a.token_id = p.first_id
JOIN _actdb_store.tokens b ON b.model_id = l.model_id AND b.token_id = p.second_id
