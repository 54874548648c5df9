-- What the whole model gives, for each run that asked it. Every value named for a logprob or a prior is a natural log.

-- In order of run and first token.
CREATE TABLE _actdb_store.expected_pairs (
    run_id INTEGER NOT NULL,
    first_id INTEGER NOT NULL,
    second_id INTEGER NOT NULL,
    logprob FLOAT NOT NULL
);

CREATE TABLE _actdb_store.token_priors (
    run_id INTEGER NOT NULL,
    token_id INTEGER NOT NULL,
    is_capitalised BOOLEAN NOT NULL,
    start_logprob FLOAT NOT NULL,  -- straight after the context
    usual_after_capital FLOAT,  -- NULL if the run's vocabulary has no first token of that kind
    usual_after_other FLOAT,
    inside_share FLOAT NOT NULL,
    head_term FLOAT NOT NULL,  -- for the run's first neuron, as the first token of a pair
    direct_term FLOAT NOT NULL  -- and as the second
);

-- The pairs that might be names, and so were tried in a second context too.
CREATE TABLE _actdb_store.familiar_pairs (
    run_id INTEGER NOT NULL,
    first_id INTEGER NOT NULL,
    second_id INTEGER NOT NULL,
    familiarity FLOAT NOT NULL
);

CREATE TABLE _actdb_store.name_endings (
    run_id INTEGER NOT NULL,
    first_id INTEGER NOT NULL,
    second_id INTEGER NOT NULL,
    rest VARCHAR NOT NULL,  -- what follows the pair in its name
    ending FLOAT NOT NULL
);

CREATE TABLE _actdb_store.name_neurons (
    run_id INTEGER NOT NULL,
    neuron INTEGER NOT NULL,
    names INTEGER NOT NULL,
    shuffled INTEGER NOT NULL,
    mean_names FLOAT NOT NULL,
    mean_shuffled FLOAT NOT NULL,
    auroc FLOAT NOT NULL
);
