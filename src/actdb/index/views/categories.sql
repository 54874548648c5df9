-- One row for each category of a dataset, whichever sources define it. Counts are of current images, or of passages.
WITH counted AS (
    SELECT t.* FROM _actdb_store.input_labels t JOIN _actdb_store.inputs i USING (input_key) WHERE i.is_current
), defined AS (
    SELECT s.dataset_id, c.category, min(c.supercategory) AS supercategory, list_sort(list(DISTINCT s.name)) AS sources
    FROM _actdb_store.categories c JOIN _actdb_store.label_sources s USING (label_source_id)
    GROUP BY s.dataset_id, c.category
), present AS (
    SELECT t.dataset_id, t.category, count(*) AS images
    FROM (SELECT c.dataset_id, unnest(c.categories) AS category FROM counted c) t
    GROUP BY t.dataset_id, t.category
), checked AS (
    SELECT p.dataset_id, p.category_key, k.images
    FROM (SELECT dataset_id, pool_id, count(*) AS images FROM counted JOIN _actdb_store.pool_checklists USING (dataset_id, checklist_id) GROUP BY ALL) k
    JOIN _actdb_store.category_pools p USING (dataset_id, pool_id)
)
SELECT
    d.name AS dataset,  -- The dataset.
    c.category,  -- The category.
    c.supercategory,  -- The group that a source puts it in.
    coalesce(p.images, 0) AS images,  -- How many images have it.
    coalesce(k.images, 0) AS checked_images,  -- How many were checked for it. Of the rest, nothing is known.
    c.sources  -- The label sources that define it.
FROM defined c
JOIN _actdb_store.datasets d ON d.dataset_id = c.dataset_id
LEFT JOIN present p ON p.dataset_id = c.dataset_id AND p.category = c.category
LEFT JOIN checked k ON k.dataset_id = c.dataset_id AND k.category_key = lower(c.category)
