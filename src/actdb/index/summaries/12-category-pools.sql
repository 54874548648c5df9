DELETE FROM _actdb_store.category_pools WHERE dataset_id = getvariable('dataset_id');
DELETE FROM _actdb_store.pool_checklists WHERE dataset_id = getvariable('dataset_id');

-- A sum of hashes stands for a set of checklists, of which there may be one for every image.
INSERT INTO _actdb_store.category_pools
SELECT getvariable('dataset_id'), category_key, c.category, c.supercategory, dense_rank() OVER (ORDER BY k.checklists)
FROM (
    SELECT category_key, sum(hash(checklist_id + 1)) AS checklists
    FROM (
        SELECT checklist_id, unnest(category_keys) AS category_key
        FROM _actdb_store.checklists WHERE dataset_id = getvariable('dataset_id')
    )
    GROUP BY category_key
) k
JOIN (
    SELECT lower(c.category) AS category_key, min(c.category) AS category, min(c.supercategory) AS supercategory
    FROM _actdb_store.categories c JOIN _actdb_store.label_sources s USING (label_source_id)
    WHERE s.dataset_id = getvariable('dataset_id')
    GROUP BY lower(c.category)
) c USING (category_key)
ORDER BY category_key;

INSERT INTO _actdb_store.pool_checklists
SELECT getvariable('dataset_id'), p.pool_id, k.checklist_id
FROM (
    SELECT checklist_id, unnest(category_keys) AS category_key
    FROM _actdb_store.checklists WHERE dataset_id = getvariable('dataset_id')
) k
JOIN (
    SELECT pool_id, min(category_key) AS category_key
    FROM _actdb_store.category_pools WHERE dataset_id = getvariable('dataset_id') GROUP BY pool_id
) p USING (category_key)
ORDER BY p.pool_id, k.checklist_id;
