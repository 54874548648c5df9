-- '' is the model meant when none is named.
SELECT map(list(spelling ORDER BY spelling), list(model_id ORDER BY spelling))
FROM (
    SELECT
        model_id,
        unnest(CASE WHEN (SELECT count(*) FROM _actdb_store.language_models) = 1 THEN [name, ''] ELSE [name] END) AS spelling
    FROM _actdb_store.language_models
)
