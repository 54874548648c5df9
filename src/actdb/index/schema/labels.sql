-- Within a dataset a category has one spelling. Its key, by which users' names are matched, is lower(trim(category)).

CREATE TABLE _actdb_store.label_sources (
    label_source_id INTEGER NOT NULL,
    dataset_id INTEGER NOT NULL,
    name VARCHAR NOT NULL,
    format VARCHAR,
    location VARCHAR,      -- the file or folder given; NULL for labels that actdb made itself
    inputs VARCHAR[],      -- every file and folder that was read
    stamp VARCHAR,         -- changes whenever the inputs may have
    sha256 VARCHAR,
    images_stamp VARCHAR,  -- changes whenever the dataset's current images do
    loaded_at TIMESTAMP,   -- UTC
    is_current BOOLEAN NOT NULL DEFAULT true  -- false once loaded again; it stays for pictures that have since changed
);

CREATE TABLE _actdb_store.categories (
    label_source_id INTEGER NOT NULL,
    category VARCHAR NOT NULL,
    supercategory VARCHAR
);

-- The inputs that a source looked at, and for which categories: NULL means all of the source's.
CREATE TABLE _actdb_store.checks (
    label_source_id INTEGER NOT NULL,
    input_key INTEGER NOT NULL,
    source_id VARCHAR,
    categories VARCHAR[]
);

CREATE TABLE _actdb_store.labels (
    label_source_id INTEGER NOT NULL,
    input_key INTEGER NOT NULL,
    category VARCHAR NOT NULL,
    is_located BOOLEAN NOT NULL DEFAULT false  -- whether every instance that the source saw has a region
);

-- In the upright original's pixels, written in order of image. Number those pixels down each column in turn, as COCO
-- does: x * height + y. A mask lists, in order, each run's first pixel and the one after its last. No run leaves its
-- column.
CREATE TABLE _actdb_store.objects (
    object_key INTEGER NOT NULL,
    label_source_id INTEGER NOT NULL,
    input_key INTEGER NOT NULL,
    category VARCHAR NOT NULL,
    x DOUBLE NOT NULL,
    y DOUBLE NOT NULL,
    width DOUBLE NOT NULL,
    height DOUBLE NOT NULL,
    is_crowd BOOLEAN NOT NULL,
    mask_pixels INTEGER,  -- NULL without a mask
    mask INTEGER[]
);

-- Summary: what all sources together say of each input that any of them checked.
CREATE TABLE _actdb_store.input_labels (
    dataset_id INTEGER NOT NULL,
    input_key INTEGER NOT NULL,
    source_id VARCHAR,
    categories VARCHAR[] NOT NULL,     -- present, sorted
    category_keys VARCHAR[] NOT NULL,  -- the same, as keys
    checklist_id INTEGER NOT NULL      -- shared, within a dataset, by inputs that were checked for the same categories
);

-- Summary: the inputs that no source checked. These are usually few, and so quicker to leave out than the rest are to find.
CREATE TABLE _actdb_store.unlabelled_inputs (
    dataset_id INTEGER NOT NULL,
    input_key INTEGER NOT NULL
);
