-- What messages call this index's inputs.
SELECT {one: noun, many: noun || 's'}
FROM (SELECT CASE WHEN bool_and(kind = 'text') THEN 'passage' WHEN bool_or(kind = 'text') THEN 'input' ELSE 'image' END AS noun FROM _actdb_store.datasets)
