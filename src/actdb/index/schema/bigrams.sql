-- Vectors are stored uncompressed, because weights hardly compress.

CREATE TABLE _actdb_store.language_models (
    model_id INTEGER NOT NULL,
    name VARCHAR NOT NULL,
    weights_sha256 VARCHAR NOT NULL,
    tokens INTEGER NOT NULL,
    neurons INTEGER NOT NULL
);

CREATE TABLE _actdb_store.tokens (
    model_id INTEGER NOT NULL,
    token_id INTEGER NOT NULL,
    bytes BLOB NOT NULL,
    text VARCHAR NOT NULL
);

-- kernel[1] is the attention to the query's own position, kernel[2] to the one before it, and so on.
CREATE TABLE _actdb_store.head_kernels (
    model_id INTEGER NOT NULL,
    head INTEGER NOT NULL,
    same_token FLOAT NOT NULL,
    kernel FLOAT[] NOT NULL
);

-- These two are kept for as long as the model has a run. LayerNorm is folded in.
CREATE TABLE _actdb_store.token_embeddings (
    model_id INTEGER NOT NULL,
    token_id INTEGER NOT NULL,
    embedding FLOAT[] USING COMPRESSION uncompressed
);

CREATE TABLE _actdb_store.neuron_weights (
    model_id INTEGER NOT NULL,
    neuron INTEGER NOT NULL,
    weights FLOAT[] USING COMPRESSION uncompressed
);

-- Runs of one model with the same heads and position share a circuit, and so its factors.
CREATE TABLE _actdb_store.circuits (
    circuit_id INTEGER NOT NULL,
    model_id INTEGER NOT NULL,
    head INTEGER NOT NULL,
    self_head INTEGER NOT NULL,
    position INTEGER NOT NULL
);

CREATE TABLE _actdb_store.token_factors (
    circuit_id INTEGER NOT NULL,
    token_id INTEGER NOT NULL,
    query FLOAT[] USING COMPRESSION uncompressed,
    key FLOAT[] USING COMPRESSION uncompressed,
    value FLOAT[] USING COMPRESSION uncompressed,
    self_value FLOAT[] USING COMPRESSION uncompressed
);

CREATE TABLE _actdb_store.neuron_factors (
    circuit_id INTEGER NOT NULL,
    neuron INTEGER NOT NULL,
    head_reader FLOAT[] USING COMPRESSION uncompressed,
    self_reader FLOAT[] USING COMPRESSION uncompressed
);

CREATE TABLE _actdb_store.runs (
    run_id INTEGER NOT NULL,
    name VARCHAR NOT NULL,
    model_id INTEGER NOT NULL,
    circuit_id INTEGER NOT NULL,
    settings VARCHAR NOT NULL,  -- JSON: what was asked for, to compare with what a later ingest asks for
    neurons INTEGER[] NOT NULL,
    vocab INTEGER NOT NULL,
    margin DOUBLE NOT NULL,
    context VARCHAR NOT NULL,
    is_confirmed BOOLEAN NOT NULL,
    mean_key FLOAT[] NOT NULL,
    candidates BIGINT NOT NULL,
    runtime VARCHAR NOT NULL,
    versions JSON NOT NULL,
    created_at TIMESTAMP NOT NULL,
    expected_pairs BIGINT  -- NULL unless the whole model ran on every first token
);

-- In order of run, neuron and first token.
CREATE TABLE _actdb_store.candidates (
    run_id INTEGER NOT NULL,
    neuron INTEGER NOT NULL,
    first_id INTEGER NOT NULL,
    second_id INTEGER NOT NULL,
    margin FLOAT NOT NULL,
    self_margin FLOAT NOT NULL,
    head_term FLOAT NOT NULL,
    direct_term FLOAT NOT NULL,
    activation FLOAT,
    logprob FLOAT
);

CREATE TABLE _actdb_store.phrase_lists (
    list_id INTEGER NOT NULL,
    name VARCHAR NOT NULL,
    model_id INTEGER NOT NULL,
    location VARCHAR,  -- the file; NULL for the list that ships with actdb
    fingerprint VARCHAR NOT NULL,  -- of the phrases as they were read, and the context
    context VARCHAR NOT NULL,
    versions JSON NOT NULL,
    created_at TIMESTAMP NOT NULL
);

CREATE TABLE _actdb_store.phrases (
    list_id INTEGER NOT NULL,
    phrase_number INTEGER NOT NULL,
    first_id INTEGER NOT NULL,
    second_id INTEGER NOT NULL,
    is_known BOOLEAN NOT NULL,
    is_shuffled BOOLEAN NOT NULL
);

CREATE TABLE _actdb_store.phrase_activations (
    list_id INTEGER NOT NULL,
    phrase_number INTEGER NOT NULL,
    neuron INTEGER NOT NULL,
    activation FLOAT NOT NULL,
    bias FLOAT NOT NULL,
    direct FLOAT NOT NULL,
    heads FLOAT[] USING COMPRESSION uncompressed
);
