-- One row for each labelled span of a document.
SELECT
    o.document_key,  -- The document.
    s.name AS source,  -- The label source, which is named after its column.
    o.category,  -- The category.
    o.char_start,  -- Its first character in the document, counted in code points from 0.
    o.char_end  -- The character after its last.
FROM _actdb_store.spans o
JOIN _actdb_store.label_sources s USING (label_source_id)
