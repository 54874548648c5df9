-- One row for each model, weights and preprocessing run on a dataset.
SELECT
    s.name AS scan,  -- The scan's name.
    s.model,  -- The model's name.
    d.name AS dataset,  -- The pictures or the corpus that it was run on.
    s.weights_sha256,  -- SHA-256 of the weights file, or of the tensors of a model built in Python.
    s.is_inception5h,  -- Whether the weights are the published inception5h. NULL unless the model is an InceptionV1.
    (SELECT count(*) FROM _actdb_store.scan_inputs v WHERE v.scan_id = s.scan_id) AS images,  -- How many images it holds, or passages.
    (SELECT list(l.name ORDER BY l.layer_id) FROM _actdb_store.layers l WHERE l.scan_id = s.scan_id) AS layers,  -- The layers stored.
    d.is_probe,  -- Whether the dataset is a probe set, which saved queries never take unasked.
    s.name IN (SELECT c.name FROM _actdb_store.defaults c WHERE c.kind = 'scan') AS is_default,  -- Whether `actdb default` chose it.
    s.preprocessing,  -- How a picture or a document became the model's input.
    s.runtime,  -- What ran the model, and on which device.
    s.versions,  -- Versions of the software that last added to it.
    s.created_at,  -- When it was first published, in UTC.
    s.updated_at,  -- When it last changed, in UTC.
    d.kind  -- 'images' or 'text'.
FROM _actdb_store.scans s
JOIN _actdb_store.datasets d USING (dataset_id)
