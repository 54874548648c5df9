-- One row for each set of pictures or corpus of text.
SELECT
    d.name AS dataset,  -- The dataset's name.
    d.location,  -- Where its pictures or its corpus were last seen.
    d.is_probe,  -- Whether it is a probe set, which saved queries never take unasked.
    count(i.input_key) FILTER (i.is_current) AS images,  -- How many images it has, or passages.
    count(t.input_key) FILTER (i.is_current) AS labelled,  -- How many of them a label source checked.
    count(p.input_key) FILTER (i.is_current) AS previews,  -- How many of them have a picture stored in this file.
    d.kind  -- 'images' or 'text'.
FROM _actdb_store.datasets d
LEFT JOIN _actdb_store.inputs i USING (dataset_id)
LEFT JOIN _actdb_store.input_labels t ON t.input_key = i.input_key
LEFT JOIN _actdb_store.previews p ON p.input_key = i.input_key
GROUP BY d.name, d.location, d.is_probe, d.kind
