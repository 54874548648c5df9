-- One row for each file or folder that labels came from.
SELECT
    s.name AS source,  -- The source's name, unique among a dataset's current sources.
    d.name AS dataset,  -- The dataset that it labels.
    s.format,  -- COCO, LVIS, YOLO, Pascal VOC, CSV, Parquet, WebDataset, subfolders, or a corpus's column.
    s.images,  -- How many of the dataset's images or passages it checked.
    s.categories,  -- How many categories it defines.
    s.objects,  -- How many objects it places.
    s.masks,  -- How many of those have a mask.
    s.location,  -- Where it was read from.
    s.sha256,  -- SHA-256 of the file, of the names and hashes of several, or of the labels in shards.
    s.loaded_at,  -- When it was read, in UTC.
    s.is_current  -- False for an earlier loading, kept only for pictures that have since changed.
FROM _actdb_store.label_source_details s
JOIN _actdb_store.datasets d USING (dataset_id)
