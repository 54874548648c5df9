-- One row.
CREATE TABLE _actdb_store.about (
    format_version INTEGER NOT NULL,
    next_id INTEGER NOT NULL DEFAULT 1,
    has_remains BOOLEAN NOT NULL DEFAULT false  -- whether something removed is still in the file's bytes
);

-- What saved queries take when none is named: one run, and one scan of each model.
CREATE TABLE _actdb_store.defaults (
    kind VARCHAR NOT NULL,  -- 'scan' or 'run'
    name VARCHAR NOT NULL,
    chosen INTEGER DEFAULT 0  -- higher for a later choice, which wins where the scans of two models fit
);

-- The source of every saved query. Those with the topic 'yours' are the user's.
CREATE TABLE _actdb_store.queries (
    name VARCHAR NOT NULL,
    topic VARCHAR NOT NULL,
    source VARCHAR NOT NULL
);

-- The public views and macros that actdb made, and so may replace, and fingerprints of the rest of what it made.
CREATE TABLE _actdb_store.installed (
    kind VARCHAR NOT NULL,
    name VARCHAR NOT NULL,
    comment VARCHAR NOT NULL
);
