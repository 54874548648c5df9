-- Within a dataset a category has one spelling. Its key, by which users' names are matched, is lower(trim(category)).

CREATE TABLE _actdb_store.label_sources (
    label_source_id INTEGER NOT NULL,
    dataset_id INTEGER NOT NULL,
    name VARCHAR NOT NULL
);

CREATE TABLE _actdb_store.categories (
    label_source_id INTEGER NOT NULL,
    category VARCHAR NOT NULL,
    supercategory VARCHAR
);

-- The images that a source looked at, and for which categories: NULL means all of the source's.
CREATE TABLE _actdb_store.checks (
    label_source_id INTEGER NOT NULL,
    image_key INTEGER NOT NULL,
    source_id VARCHAR,
    categories VARCHAR[]
);

CREATE TABLE _actdb_store.labels (
    label_source_id INTEGER NOT NULL,
    image_key INTEGER NOT NULL,
    category VARCHAR NOT NULL
);

-- Summary: what all sources together say of each image that any of them checked.
CREATE TABLE _actdb_store.image_labels (
    dataset_id INTEGER NOT NULL,
    image_key INTEGER NOT NULL,
    source_id VARCHAR,
    categories VARCHAR[] NOT NULL,     -- present, sorted
    category_keys VARCHAR[] NOT NULL,  -- the same, as keys
    checklist_id INTEGER NOT NULL
);

-- Summary: each distinct set of categories that images were checked for. Present ones count as checked.
CREATE TABLE _actdb_store.checklists (
    dataset_id INTEGER NOT NULL,
    checklist_id INTEGER NOT NULL,  -- unique within the dataset
    category_keys VARCHAR[] NOT NULL
);
