-- One row for each document of a corpus.
SELECT
    o.document_key,  -- Stands for the document. Unique in the index, and never changed or reused.
    d.name AS dataset,  -- The dataset's name.
    o.name AS document,  -- Its id, its file's name, or its file and number.
    o.text,  -- The whole text.
    t.categories,  -- The categories of the document as a whole; NULL if nobody checked it.
    o.is_current  -- False if its name has since been given another text, and only older scans hold this one.
FROM _actdb_store.documents o
JOIN _actdb_store.datasets d USING (dataset_id)
LEFT JOIN (
    SELECT b.document_key, list_sort(list_distinct(flatten(list(b.categories)))) AS categories
    FROM _actdb_store.document_labels b GROUP BY b.document_key
) t USING (document_key)
