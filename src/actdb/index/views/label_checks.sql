-- One row for each image, label source and category that the source checked the image for. Where an image and a
-- category have no row, nobody knows whether it is there.
SELECT
    k.input_key AS image_key,  -- The image, or the passage.
    s.name AS source,  -- The label source.
    k.category,  -- The category looked for.
    l.input_key IS NOT NULL AS is_present,  -- Whether the source found it.
    l.is_located  -- Whether it gave every instance a box or mask; NULL if it found none.
FROM (
    SELECT c.label_source_id, c.input_key, every.category
    FROM _actdb_store.checks c JOIN _actdb_store.categories every USING (label_source_id)
    WHERE c.categories IS NULL
    UNION ALL
    SELECT c.label_source_id, c.input_key, unnest(c.categories) FROM _actdb_store.checks c
) k
JOIN _actdb_store.label_sources s USING (label_source_id)
LEFT JOIN _actdb_store.labels l USING (label_source_id, input_key, category)
