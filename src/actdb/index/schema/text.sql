-- Characters are code points, counted from 0 in the document. A dataset holds each text once.
CREATE TABLE _actdb_store.documents (
    document_key INTEGER NOT NULL,
    dataset_id INTEGER NOT NULL,
    name VARCHAR NOT NULL,
    sha256 VARCHAR NOT NULL,
    is_current BOOLEAN NOT NULL,  -- false once its name has another text; older scans still use it
    text VARCHAR NOT NULL
);

-- What only an input that is a passage has. Scans that cut a document alike share its passages. The text is here again
-- because cutting it out of a long document takes as long as reading that.
CREATE TABLE _actdb_store.passages (
    input_key INTEGER NOT NULL,
    document_key INTEGER NOT NULL,
    char_start INTEGER NOT NULL,
    char_end INTEGER NOT NULL,
    text VARCHAR NOT NULL
);

-- A scan's passages, and the characters of each token, counted from the passage's start. Tokens that share a character
-- each cover all of it.
CREATE TABLE _actdb_store.scan_passages (
    scan_id INTEGER NOT NULL,
    input_key INTEGER NOT NULL,
    token_starts INTEGER[] NOT NULL,
    token_ends INTEGER[] NOT NULL
);

CREATE TABLE _actdb_store.skipped_documents (
    dataset_id INTEGER NOT NULL,
    name VARCHAR NOT NULL,
    reason VARCHAR NOT NULL
);

-- The documents that a source looked at, and the categories that it gave each as a whole. The tables checks and labels
-- repeat this and the spans for each passage.
CREATE TABLE _actdb_store.document_labels (
    label_source_id INTEGER NOT NULL,
    document_key INTEGER NOT NULL,
    categories VARCHAR[] NOT NULL
);

CREATE TABLE _actdb_store.spans (
    span_key INTEGER NOT NULL,
    label_source_id INTEGER NOT NULL,
    document_key INTEGER NOT NULL,
    category VARCHAR NOT NULL,
    char_start INTEGER NOT NULL,
    char_end INTEGER NOT NULL
);
