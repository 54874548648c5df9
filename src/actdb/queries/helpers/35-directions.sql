-- A layer's own name, in lower case, in the scan of a unit. The layer need not have been scanned.
CREATE OR REPLACE MACRO _actdb_store.own_name(layer, unit, scan) AS
    lower(coalesce(_actdb_store.find_layer(layer, _actdb_store.scan_of(unit, scan)).layer, trim(layer)));

-- `contents` is a value of the constant layer_contents, or NULL if another check will say why there is none.
CREATE OR REPLACE MACRO _actdb_store.check_compared(contents, other_layer) AS CASE
    WHEN contents IS NULL THEN 1
    WHEN contents.compared IS NULL
        THEN error('This layer''s units have no directions to compare. For those whose values are alike, ask similar_units.')
    WHEN NOT list_contains(_actdb_store.keys_of(contents.compared), other_layer) THEN error(concat(
        'This layer was compared with ', array_to_string(contents.compared, ', '), ', and not with ', other_layer, '. If the two are in ',
        'the same space, run the scan''s ingest again with both, each as its --sae, --directions or --layer.'
    ))
    ELSE 1
END;
