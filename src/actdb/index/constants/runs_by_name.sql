-- A run's name to what saved queries need of it. '' is the run meant when none is named.
SELECT map(list(spelling ORDER BY spelling), list(facts ORDER BY spelling))
FROM (
    SELECT
        {
            run_id: r.run_id, name: r.name, model_id: r.model_id, circuit_id: r.circuit_id, neurons: r.neurons,
            model_neurons: m.neurons, vocab: r.vocab, margin: r.margin, is_confirmed: r.is_confirmed,
            is_examined: r.expected_pairs IS NOT NULL,
            -- The command that makes such a run, but for its neurons, margin and name.
            command: concat(
                'actdb ingest bigrams --model ', _actdb_store.shell_word(m.name), ' --head ', c.head, ' --self-head ', c.self_head,
                ' --position ' || nullif(c.position, 500), ' --vocab ' || (r.settings ->> 'vocab'),
                ' --context ' || _actdb_store.shell_word(nullif(r.settings ->> 'context', 'He wrote about'))
            )
        } AS facts,
        unnest(CASE
            WHEN (SELECT count(*) FROM _actdb_store.runs) = 1
                OR r.name IN (SELECT name FROM _actdb_store.defaults WHERE kind = 'run')
            THEN [r.name, ''] ELSE [r.name]
        END) AS spelling
    FROM _actdb_store.runs r JOIN _actdb_store.language_models m USING (model_id) JOIN _actdb_store.circuits c USING (circuit_id)
)
