-- One row for each image and category in it. To leave a category out, use images.categories or a saved query:
-- `WHERE category <> 'cat'` keeps every cat photograph that also holds something else.
SELECT
    l.input_key AS image_key,  -- The image, or the passage.
    l.category,  -- The category.
    min(c.supercategory) AS supercategory  -- The group that the label source puts the category in.
FROM _actdb_store.labels l
JOIN _actdb_store.categories c USING (label_source_id, category)
GROUP BY l.input_key, l.category
