-- Summary: categories that were checked on the same inputs share a pool, so that those inputs are ranked once for all
-- of them. COCO's categories make one pool, and LVIS's nearly one each.
CREATE TABLE _actdb_store.category_pools (
    dataset_id INTEGER NOT NULL,
    category_key VARCHAR NOT NULL,
    category VARCHAR NOT NULL,
    supercategory VARCHAR,
    pool_id INTEGER NOT NULL  -- unique within the dataset
);

-- Summary: a pool's inputs are those with any of these checklists.
CREATE TABLE _actdb_store.pool_checklists (
    dataset_id INTEGER NOT NULL,
    pool_id INTEGER NOT NULL,
    checklist_id INTEGER NOT NULL
);

-- Summary: each unit's range, which is always of every input. The saved query describe_units explains the columns.
CREATE TABLE _actdb_store.unit_profiles (
    layer_id INTEGER NOT NULL,
    channel INTEGER NOT NULL,
    inputs INTEGER NOT NULL,
    top FLOAT NOT NULL,
    bottom FLOAT NOT NULL,
    mean_max DOUBLE NOT NULL,
    spread_max DOUBLE NOT NULL,  -- standard deviation; exactly 0 if every input has the same value
    mean_min DOUBLE NOT NULL,
    spread_min DOUBLE NOT NULL,
    firing_share FLOAT NOT NULL,
    floor_value FLOAT,              -- the value that the unit cannot go below, if there is one
    has_low_pole BOOLEAN NOT NULL,  -- false where its lowest values are only cells that lie at the floor
    last_key INTEGER NOT NULL,      -- the highest key among the layer's inputs
    stamp VARCHAR NOT NULL          -- changes whenever the inputs up to that one do
);

-- Summary: what takes ranking or comparing every input. A large layer gets these after the write that changed it, and
-- they may leave out the last thousandth of its inputs.
CREATE TABLE _actdb_store.unit_rankings (
    layer_id INTEGER NOT NULL,
    channel INTEGER NOT NULL,
    inputs INTEGER NOT NULL,
    p99_max FLOAT NOT NULL,
    median_max FLOAT NOT NULL,
    border_share FLOAT,
    density FLOAT,
    best_categories VARCHAR[] NOT NULL,
    selectivity FLOAT,
    second_category VARCHAR,
    mixed_selectivity FLOAT,
    min_category VARCHAR,
    min_selectivity FLOAT,
    closest_channel INTEGER,
    closest_correlation FLOAT,
    last_key INTEGER NOT NULL,
    stamp VARCHAR NOT NULL  -- changes whenever the inputs up to that one do, or their labels
);
