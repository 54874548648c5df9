-- '' is the list meant when none is named.
SELECT map(list(spelling ORDER BY spelling), list(facts ORDER BY spelling))
FROM (
    SELECT
        {list_id: l.list_id, name: l.name, model_neurons: m.neurons} AS facts,
        unnest(CASE WHEN (SELECT count(*) FROM _actdb_store.phrase_lists) = 1 THEN [l.name, ''] ELSE [l.name] END) AS spelling
    FROM _actdb_store.phrase_lists l JOIN _actdb_store.language_models m USING (model_id)
)
