-- Weights belong to a model, not a scan: see drop_unused_weights. A convolution makes the channels of `layer` from
-- first_channel on.
CREATE TABLE _actdb_store.convolutions (
    convolution_id INTEGER NOT NULL,
    model_fingerprint VARCHAR NOT NULL,
    module VARCHAR NOT NULL,  -- the convolution's own name as a layer, such as mixed4e.3x3
    layer VARCHAR NOT NULL,
    branch VARCHAR,
    first_channel INTEGER NOT NULL,
    channels INTEGER NOT NULL,
    source_layer VARCHAR NOT NULL,
    source_channels INTEGER NOT NULL,
    through VARCHAR NOT NULL,  -- what is done to the source's rectified values first, or 'direct'
    kernel_size INTEGER NOT NULL,
    biases FLOAT[] NOT NULL
);

-- Written in order of the first three columns.
CREATE TABLE _actdb_store.weights (
    convolution_id INTEGER NOT NULL,
    channel SMALLINT NOT NULL,  -- in the whole layer
    source_channel SMALLINT NOT NULL,
    weight FLOAT NOT NULL,      -- the kernel's sum
    kernel FLOAT[]              -- row by row; NULL if it is 1x1
);

-- A unit that has attributions, and its convolution, so that they need no `actdb ingest weights`. Attributions
-- by gradient have 'gradient' for `through`, a bias of 0, and NULL for each weight.
CREATE TABLE _actdb_store.attributed_units (
    layer_id INTEGER NOT NULL,
    channel INTEGER NOT NULL,
    branch VARCHAR,
    source_layer VARCHAR NOT NULL,
    through VARCHAR NOT NULL,
    bias FLOAT NOT NULL,
    weights FLOAT[] NOT NULL  -- each input's kernel, summed
);

CREATE TABLE _actdb_store.attributed_inputs (
    layer_id INTEGER NOT NULL,
    channel INTEGER NOT NULL,
    input_key INTEGER NOT NULL,
    is_max BOOLEAN NOT NULL DEFAULT true
);

-- Most inputs are silent at any one cell, and those have no row. Written a unit and a pole at a time.
CREATE TABLE _actdb_store.attributions (
    layer_id INTEGER NOT NULL,
    channel INTEGER NOT NULL,
    is_max BOOLEAN NOT NULL,
    input_key INTEGER NOT NULL,
    source_channel INTEGER NOT NULL,
    contribution FLOAT NOT NULL
);
