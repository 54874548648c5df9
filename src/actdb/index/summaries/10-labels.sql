DELETE FROM _actdb_store.image_labels WHERE dataset_id = getvariable('dataset_id');
DELETE FROM _actdb_store.checklists WHERE dataset_id = getvariable('dataset_id');

-- Images are grouped by who checked them before any list of all categories is made, as there may be thousands.
CREATE OR REPLACE TEMP TABLE checked_images AS
SELECT *, dense_rank() OVER (ORDER BY whole_sources, named) AS checklist_id
FROM (
    SELECT
        c.image_key,
        arg_min(c.source_id, c.label_source_id) AS source_id,
        list_sort(coalesce(list(c.label_source_id) FILTER (c.categories IS NULL), [])) AS whole_sources,
        list_sort(list_distinct(flatten(list(c.categories)))) AS named
    FROM _actdb_store.checks c
    JOIN _actdb_store.label_sources s USING (label_source_id)
    WHERE s.dataset_id = getvariable('dataset_id')
    GROUP BY c.image_key
);

INSERT INTO _actdb_store.checklists
SELECT getvariable('dataset_id'), k.checklist_id, list_distinct([lower(name) FOR name IN k.named || coalesce(w.names, [])])
FROM (SELECT DISTINCT checklist_id, whole_sources, named FROM checked_images) k
LEFT JOIN (
    SELECT s.whole_sources, list(c.category) AS names
    FROM (SELECT DISTINCT whole_sources FROM checked_images) s
    JOIN _actdb_store.categories c ON list_contains(s.whole_sources, c.label_source_id)
    GROUP BY s.whole_sources
) w USING (whole_sources)
ORDER BY k.checklist_id;

INSERT INTO _actdb_store.image_labels
SELECT
    getvariable('dataset_id'), c.image_key, c.source_id,
    list_sort(coalesce(l.names, [])) AS categories, [lower(name) FOR name IN categories], c.checklist_id
FROM checked_images c
LEFT JOIN (SELECT image_key, list(DISTINCT category) AS names FROM _actdb_store.labels GROUP BY image_key) l USING (image_key)
ORDER BY c.image_key;

DROP TABLE checked_images;
