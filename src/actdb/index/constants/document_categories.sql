-- A dataset's id to the keys of its categories that label only whole documents.
SELECT map(list(dataset_id ORDER BY dataset_id), list(keys ORDER BY dataset_id))
FROM (
    SELECT dataset_id, list(key ORDER BY key) AS keys
    FROM (
        SELECT dataset_id, lower(category) AS key FROM _actdb_store.categories JOIN _actdb_store.label_sources USING (label_source_id)
        WHERE dataset_id IN (SELECT dataset_id FROM _actdb_store.datasets WHERE kind = 'text')
        EXCEPT SELECT dataset_id, lower(category) FROM _actdb_store.spans JOIN _actdb_store.label_sources USING (label_source_id)
    )
    GROUP BY dataset_id
)
