-- The maps of each unit's strongest few images at each pole. The bytes are as in `maps`. A row has its own range, so that an
-- addition to the scan can tell which maps to keep without reading the layer.
CREATE TABLE _actdb_store.top_maps (
    layer_id INTEGER NOT NULL,
    channel INTEGER NOT NULL,
    input_key INTEGER NOT NULL,
    max_value FLOAT NOT NULL,
    min_value FLOAT NOT NULL,
    levels BLOB USING COMPRESSION uncompressed NOT NULL
);

-- A unit's top inputs, split by their attributions. The silhouettes are those of the last split that made the facet, or of
-- the best one that was refused if there is only one facet.
CREATE TABLE _actdb_store.facets (
    layer_id INTEGER NOT NULL,
    channel INTEGER NOT NULL,
    input_key INTEGER NOT NULL,
    facet INTEGER NOT NULL,
    silhouette FLOAT,
    chance_silhouette FLOAT
);

-- The inputs on which a unit was silenced, and the outputs that this moved most, on average.
CREATE TABLE _actdb_store.silenced_inputs (
    layer_id INTEGER NOT NULL,
    channel INTEGER NOT NULL,
    input_key INTEGER NOT NULL
);

CREATE TABLE _actdb_store.effects (
    layer_id INTEGER NOT NULL,
    channel INTEGER NOT NULL,
    output_id INTEGER NOT NULL,
    name VARCHAR NOT NULL,
    probability FLOAT NOT NULL,
    probability_change FLOAT NOT NULL,
    logit_change FLOAT NOT NULL,
    largest_share FLOAT NOT NULL
);
