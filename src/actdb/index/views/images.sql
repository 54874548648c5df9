-- One row for each image: a dataset, a file name and the file's contents.
SELECT
    i.input_key AS image_key,  -- Stands for the image. Unique in the index, and never changed or reused.
    d.name AS dataset,  -- The dataset's name.
    i.file_name,  -- Path within the dataset's folder or zip, with forward slashes.
    t.source_id,  -- The label source's own id for the image, such as COCO's.
    i.width,  -- Width of the upright original, in pixels.
    i.height,  -- Height of the upright original, in pixels.
    t.categories,  -- The categories present. Empty if it was checked and has none; NULL if nobody checked it.
    i.sha256,  -- SHA-256 of the file.
    i.is_current  -- False if the file has changed since, and only older scans hold this image.
FROM _actdb_store.image_details i
JOIN _actdb_store.datasets d USING (dataset_id)
LEFT JOIN _actdb_store.input_labels t ON t.input_key = i.input_key
