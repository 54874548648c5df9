-- One row for each document that was empty, or that repeated another.
SELECT
    d.name AS dataset,  -- The dataset's name.
    k.name AS document,  -- The document's name.
    k.reason  -- Why it was left out.
FROM _actdb_store.skipped_documents k
JOIN _actdb_store.datasets d USING (dataset_id)
