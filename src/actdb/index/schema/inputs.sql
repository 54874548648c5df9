-- An input is an image or a passage. Everything about units and labels is stored by input.
CREATE TABLE _actdb_store.inputs (
    input_key INTEGER NOT NULL,
    dataset_id INTEGER NOT NULL,
    name VARCHAR NOT NULL,  -- an image's file, or a passage's document
    sha256 VARCHAR NOT NULL,
    is_current BOOLEAN NOT NULL  -- false once the file or document has changed; older scans still use the input
);

-- The inputs that each layer holds. A layer lacks those of its scan whose files were missing when it was added.
CREATE TABLE _actdb_store.layer_inputs (
    layer_id INTEGER NOT NULL,
    input_key INTEGER NOT NULL,
    positions INTEGER NOT NULL  -- how many cells or tokens it has there
);

-- A dense unit's value at each position, as a byte: 0 is the input's min_value, and 255 its max_value. Ordered as peaks is.
CREATE TABLE _actdb_store.maps (
    layer_id INTEGER NOT NULL,
    channel INTEGER NOT NULL,
    input_key INTEGER NOT NULL,
    levels BLOB USING COMPRESSION uncompressed NOT NULL
);

-- A sparse layer, in the order of these columns. No value is negative.
CREATE TABLE _actdb_store.nonzeros (
    layer_id INTEGER NOT NULL,
    channel INTEGER NOT NULL,
    input_key INTEGER NOT NULL,
    position INTEGER NOT NULL,
    value FLOAT NOT NULL
);

-- A layer of a model whose units are SAE features or directions. Like a note, it holds for every scan of that model.
CREATE TABLE _actdb_store.bases (
    model_fingerprint VARCHAR NOT NULL,
    layer VARCHAR NOT NULL,
    basis VARCHAR NOT NULL,  -- 'sae' or 'directions'
    source_layer VARCHAR NOT NULL,
    location VARCHAR,  -- NULL for an object passed from Python
    sha256 VARCHAR NOT NULL
);

-- For each unit, the few of another layer, or of its own, that point most nearly the same way.
CREATE TABLE _actdb_store.nearest_directions (
    layer_id INTEGER NOT NULL,
    channel INTEGER NOT NULL,
    other_layer VARCHAR NOT NULL,
    other_channel INTEGER NOT NULL,
    cosine FLOAT NOT NULL
);

-- For each unit, the few outputs of the model that its direction raises most, and the few that it lowers most.
CREATE TABLE _actdb_store.unit_logits (
    layer_id INTEGER NOT NULL,
    channel INTEGER NOT NULL,
    output_id INTEGER NOT NULL,
    logit FLOAT NOT NULL
);

-- The tokens or classes that a scan's model gives scores to.
CREATE TABLE _actdb_store.outputs (
    scan_id INTEGER NOT NULL,
    output_id INTEGER NOT NULL,
    name VARCHAR NOT NULL
);

-- Summary, made by resolver.py: every name, in lower case, of each layer that is known of a model.
CREATE TABLE _actdb_store.spellings (
    model_fingerprint VARCHAR NOT NULL,
    spelling VARCHAR NOT NULL,
    layer VARCHAR NOT NULL,
    channels INTEGER,      -- NULL for a layer that is known only from notes
    first_channel INTEGER  -- NULL unless the name is of a branch, whose channels start here in the layer
);
