DELETE FROM _actdb_store.input_labels WHERE dataset_id = getvariable('dataset_id');
DELETE FROM _actdb_store.unlabelled_inputs WHERE dataset_id = getvariable('dataset_id');
DELETE FROM _actdb_store.category_pools WHERE dataset_id = getvariable('dataset_id');
DELETE FROM _actdb_store.pool_checklists WHERE dataset_id = getvariable('dataset_id');

-- Images are grouped by who checked them and for what by name. A whole source's categories may be thousands, so they are
-- never listed for each image.
CREATE OR REPLACE TEMP TABLE checked_inputs AS
SELECT *, dense_rank() OVER (ORDER BY whole_sources, named) AS checklist_id
FROM (
    SELECT
        c.input_key,
        arg_min(c.source_id, c.label_source_id) AS source_id,
        list_sort(coalesce(list(c.label_source_id) FILTER (c.categories IS NULL), [])) AS whole_sources,
        list_sort(list_distinct(flatten(list(c.categories)))) AS named
    FROM _actdb_store.checks c
    JOIN _actdb_store.label_sources s USING (label_source_id)
    WHERE s.dataset_id = getvariable('dataset_id')
    GROUP BY c.input_key
);

INSERT INTO _actdb_store.input_labels
SELECT
    getvariable('dataset_id'), c.input_key, c.source_id,
    list_sort(coalesce(l.names, [])) AS categories, [lower(name) FOR name IN categories], c.checklist_id
FROM checked_inputs c
LEFT JOIN (SELECT input_key, list(DISTINCT category) AS names FROM _actdb_store.labels GROUP BY input_key) l USING (input_key)
ORDER BY c.input_key;

INSERT INTO _actdb_store.unlabelled_inputs
SELECT dataset_id, input_key FROM _actdb_store.inputs ANTI JOIN checked_inputs USING (input_key)
WHERE dataset_id = getvariable('dataset_id') ORDER BY input_key;

CREATE OR REPLACE TEMP TABLE defined AS
SELECT
    lower(c.category) AS category_key, min(c.category) AS category, min(c.supercategory) AS supercategory,
    list_sort(list(DISTINCT label_source_id) FILTER (
        label_source_id IN (SELECT unnest(whole_sources) FROM checked_inputs)
    )) AS sources
FROM _actdb_store.categories c JOIN _actdb_store.label_sources s USING (label_source_id)
WHERE s.dataset_id = getvariable('dataset_id')
GROUP BY lower(c.category);

CREATE OR REPLACE TEMP TABLE named_checks AS
SELECT DISTINCT checklist_id, lower(unnest(named)) AS category_key FROM checked_inputs;

-- A sum of hashes stands for a set of checklists, of which there may be one for every image.
INSERT INTO _actdb_store.category_pools
SELECT getvariable('dataset_id'), category_key, d.category, d.supercategory, dense_rank() OVER (ORDER BY d.sources, n.checklists)
FROM defined d
LEFT JOIN (SELECT category_key, sum(hash(checklist_id + 1)) AS checklists FROM named_checks GROUP BY ALL) n USING (category_key)
WHERE d.sources IS NOT NULL OR n.checklists IS NOT NULL
ORDER BY category_key;

INSERT INTO _actdb_store.pool_checklists
WITH pools AS (
    SELECT pool_id, min(category_key) AS category_key
    FROM _actdb_store.category_pools WHERE dataset_id = getvariable('dataset_id') GROUP BY pool_id
)
SELECT getvariable('dataset_id'), pool_id, checklist_id
FROM (
    SELECT pool_id, checklist_id FROM pools JOIN named_checks USING (category_key)
    UNION
    SELECT pool_id, checklist_id
    FROM (SELECT pool_id, unnest(sources) AS source FROM pools JOIN defined USING (category_key))
    JOIN (SELECT DISTINCT checklist_id, unnest(whole_sources) AS source FROM checked_inputs) USING (source)
)
ORDER BY pool_id, checklist_id;

DROP TABLE checked_inputs;
DROP TABLE defined;
DROP TABLE named_checks;
