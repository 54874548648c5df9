-- In every table, a column named dataset_id, scan_id, layer_id, input_key, document_key or label_source_id refers to the
-- table that has it as its key. Dropping and verifying rely on that.

CREATE TABLE _actdb_store.datasets (
    dataset_id INTEGER NOT NULL,
    name VARCHAR NOT NULL,
    location VARCHAR NOT NULL,  -- where the pictures or the corpus were last seen
    root VARCHAR NOT NULL,      -- the folder or zip that file names are relative to
    is_probe BOOLEAN NOT NULL,
    keeps_previews BOOLEAN NOT NULL DEFAULT true,  -- what an ingest does unless it is told
    white DOUBLE,  -- the value that is white in greys of more than 8 bits; NULL for their type's whole range
    kind VARCHAR NOT NULL DEFAULT 'images'  -- or 'text'
);

-- What only an input that is an image has.
CREATE TABLE _actdb_store.images (
    input_key INTEGER NOT NULL,
    stamp VARCHAR NOT NULL,         -- changes whenever the file may have, which saves hashing it again
    width INTEGER NOT NULL,         -- upright
    height INTEGER NOT NULL,
    orientation UTINYINT NOT NULL,  -- EXIF, 1 to 8
    former_name VARCHAR             -- its first name, if it was renamed; a label file may still use that
);

-- Compressed, or without the key, fetching a few previews reads them all.
CREATE TABLE _actdb_store.previews (
    input_key INTEGER PRIMARY KEY,
    jpeg BLOB USING COMPRESSION uncompressed NOT NULL
);

-- Each model that a scan was made with. One that has lost its scans stays if it has notes.
CREATE TABLE _actdb_store.models (
    model_fingerprint VARCHAR NOT NULL,
    files_fingerprint VARCHAR NOT NULL,  -- of its weights, code and preprocessing; models that compute otherwise may share it
    response JSON                        -- what it computes for a fixed input; NULL until a scan of format 1 is run again
);

CREATE TABLE _actdb_store.scans (
    scan_id INTEGER NOT NULL,
    name VARCHAR NOT NULL,
    dataset_id INTEGER NOT NULL,
    model VARCHAR NOT NULL,
    model_source VARCHAR,              -- the --model that loads it again; NULL for a module passed from Python
    weights_file VARCHAR,              -- the --weights given, if any
    weights_sha256 VARCHAR NOT NULL,
    is_inception5h BOOLEAN,            -- NULL unless the model is an InceptionV1
    model_fingerprint VARCHAR NOT NULL,  -- equal for models that compute the same
    preprocessing JSON NOT NULL,
    input_width INTEGER NOT NULL,
    input_height INTEGER NOT NULL,
    runtime VARCHAR NOT NULL,
    versions JSON NOT NULL,
    created_at TIMESTAMP NOT NULL,     -- UTC
    updated_at TIMESTAMP NOT NULL
);

-- Cell (row, col) is centred at (origin_x + col * stride_x, origin_y + row * stride_y) in the model's input, where
-- pixel i spans i to i + 1. Its position is row * grid_cols + col. A passage is one row, with a cell for each token.
CREATE TABLE _actdb_store.layers (
    layer_id INTEGER NOT NULL,
    scan_id INTEGER NOT NULL,
    name VARCHAR NOT NULL,
    channels INTEGER NOT NULL,
    grid_rows INTEGER NOT NULL,
    grid_cols INTEGER NOT NULL,
    origin_x DOUBLE NOT NULL,
    origin_y DOUBLE NOT NULL,
    stride_x DOUBLE NOT NULL,
    stride_y DOUBLE NOT NULL,
    centres VARCHAR NOT NULL,  -- 'exact', 'even' (spaced evenly, for want of better), 'none' (no grid) or 'tokens'
    feeds_relu BOOLEAN,  -- whether only its positive values are passed on; NULL until a scan of format 1 is run again
    storage VARCHAR NOT NULL DEFAULT 'peaks',  -- the tables that hold it: 'peaks', 'peaks and maps' or 'nonzeros'
    variance_explained FLOAT  -- of an SAE, on a sample of the scan's inputs
);

-- A scan's images, and the part of each upright original that the model saw.
CREATE TABLE _actdb_store.scan_images (
    scan_id INTEGER NOT NULL,
    input_key INTEGER NOT NULL,
    view_x DOUBLE NOT NULL,
    view_y DOUBLE NOT NULL,
    view_width DOUBLE NOT NULL,
    view_height DOUBLE NOT NULL
);

-- A dense layer. It is written in order of layer, channel and input, so that one unit is read without the rest.
CREATE TABLE _actdb_store.peaks (
    layer_id INTEGER NOT NULL,
    channel INTEGER NOT NULL,
    input_key INTEGER NOT NULL,
    max_value FLOAT NOT NULL,
    max_position INTEGER NOT NULL,
    min_value FLOAT NOT NULL,
    min_position INTEGER NOT NULL,
    mean_value FLOAT NOT NULL
);

CREATE TABLE _actdb_store.skipped (
    scan_id INTEGER NOT NULL,
    file_name VARCHAR NOT NULL,
    stamp VARCHAR NOT NULL,
    reason VARCHAR NOT NULL
);

-- The user's notes. They belong to a model, not a scan, so they hold for its every scan and for layers not scanned.
CREATE TABLE _actdb_store.notes (
    model_fingerprint VARCHAR NOT NULL,
    layer VARCHAR NOT NULL,
    channel INTEGER NOT NULL,
    note VARCHAR NOT NULL
);
