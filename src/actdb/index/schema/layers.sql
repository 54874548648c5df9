-- The images that each layer holds. A layer lacks those of its scan whose files were missing when it was added.
CREATE TABLE _actdb_store.layer_images (
    layer_id INTEGER NOT NULL,
    image_key INTEGER NOT NULL
);

-- Summary, made by resolver.py: every name, in lower case, of each layer that is known of a model.
CREATE TABLE _actdb_store.spellings (
    model_fingerprint VARCHAR NOT NULL,
    spelling VARCHAR NOT NULL,
    layer VARCHAR NOT NULL,
    channels INTEGER,      -- NULL for a layer that is known only from notes
    first_channel INTEGER  -- NULL unless the name is of a branch, whose channels start here in the layer
);
