-- A dataset's id to the keys of its categories.
SELECT map(list(dataset_id), list(keys))
FROM (
    SELECT s.dataset_id, list(DISTINCT lower(c.category)) AS keys
    FROM _actdb_store.categories c JOIN _actdb_store.label_sources s USING (label_source_id)
    GROUP BY s.dataset_id
)
