-- One row for each set of pictures.
SELECT
    d.name AS dataset,  -- The dataset's name.
    d.location,  -- The folder, zip or list where its pictures were last seen.
    d.is_probe,  -- Whether it is a probe set, which saved queries never take unasked.
    count(i.image_key) FILTER (i.is_current) AS images,  -- How many images it has.
    count(t.image_key) FILTER (i.is_current) AS labelled,  -- How many of them a label source checked.
    count(p.image_key) FILTER (i.is_current) AS previews  -- How many of them have a picture stored in this file.
FROM _actdb_store.datasets d
LEFT JOIN _actdb_store.images i USING (dataset_id)
LEFT JOIN _actdb_store.image_labels t ON t.image_key = i.image_key
LEFT JOIN _actdb_store.previews p ON p.image_key = i.image_key
GROUP BY d.name, d.location, d.is_probe
