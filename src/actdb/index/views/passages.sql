-- One row for each scan and passage. A passage is a stretch of one document that the model read by itself.
SELECT
    s.name AS scan,  -- The scan's name.
    p.input_key AS passage_key,  -- Stands for the passage. Scans that cut a document alike share it.
    p.document_key,  -- The document.
    i.name AS document,  -- The document's name.
    p.char_start,  -- Its first character in the document, counted in code points from 0.
    p.char_end,  -- The character after its last.
    p.text,  -- The passage's text.
    t.categories,  -- The categories of the document and of the spans in the passage; NULL if nobody checked it.
    len(v.token_ends) AS tokens  -- How many tokens it has, without the start-of-text token.
FROM _actdb_store.scan_passages v
JOIN _actdb_store.scans s USING (scan_id)
JOIN _actdb_store.passages p USING (input_key)
JOIN _actdb_store.inputs i USING (input_key)
LEFT JOIN _actdb_store.input_labels t USING (input_key)
