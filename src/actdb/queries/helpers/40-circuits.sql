-- Weights cover layers that were never scanned, so their names are looked up apart from a scan's.

-- {layer, first, channels}, or NULL.
CREATE OR REPLACE MACRO _actdb_store.wired_layer(unit) AS _actdb_store.wired_layers()[lower(trim(_actdb_store.layer_part(unit)))];

CREATE OR REPLACE MACRO _actdb_store.check_wired(unit, scan) AS CASE
    WHEN NOT list_contains(_actdb_store.scan_names(), scan) THEN error(_actdb_store.why_no_scan(scan, []::VARCHAR[]))
    WHEN len(_actdb_store.inception_scans()) = 0 OR NOT list_contains(_actdb_store.inception_scans(), scan)
        THEN error('actdb has weights only for InceptionV1, where one weight or kernel joins two channels.')
    WHEN _actdb_store.weighted_scans()[concat(scan)] IS NULL THEN error(coalesce(
        'The weights of the scan ' || scan || ' are not in this index. Add them with `actdb ingest weights --scan ' || _actdb_store.shell_word(scan) || '`.',
        CASE WHEN cardinality(_actdb_store.weighted_scans()) > 0 THEN _actdb_store.why_no_scan(scan, _actdb_store.inception_scans()) END,
        'This index has no weights. Add them with `actdb ingest weights --scan ' || _actdb_store.shell_word(_actdb_store.inception_scans()[1]) || '`.'
    ))
    WHEN _actdb_store.typed_channel(unit) < _actdb_store.wired_layer(unit).channels THEN 1
    WHEN _actdb_store.typed_channel(unit) IS NULL
        THEN error(concat('''', unit, ''' is not a unit. Write LAYER:CHANNEL, such as mixed4e:55.'))
    ELSE error(coalesce(
        'Unknown channel in ' || unit || '. That layer has channels 0 to ' || _actdb_store.wired_layer(unit).channels - 1 || '.',
        'Unknown layer in ' || unit || '. Nearest: ' || list_aggregate(list_sort(list_distinct([
            _actdb_store.wired_layers()[spelling].layer
            FOR spelling IN string_split(_actdb_store.nearest(_actdb_store.layer_part(unit), map_keys(_actdb_store.wired_layers())), ', ')
        ])), 'string_agg', ', ') || '.'
    ))
END;

-- One row: the unit as its block numbers it, and the scan and model meant.
CREATE OR REPLACE MACRO _actdb_store.wired_unit(unit, scan) AS TABLE
SELECT u.meant.scan, u.meant.model, u.found.layer, (u.found.first + _actdb_store.typed_channel(unit))::SMALLINT AS channel
FROM range(_actdb_store.check_wired(unit, scan)) checked,
    (SELECT _actdb_store.weighted_scans()[concat(scan)] AS meant, _actdb_store.wired_layer(unit) AS found) u;

CREATE OR REPLACE MACRO _actdb_store.check_among(name, given, choices) AS CASE
    WHEN list_contains(choices, lower(trim(given))) THEN 1
    ELSE error(concat(name, ' is one of ', array_to_string(choices, ', '), ', not ''', given, '''.'))
END;

CREATE OR REPLACE MACRO _actdb_store.check_sign(sign) AS _actdb_store.check_among('sign', sign, ['positive', 'negative', 'any']);

-- Sorts the strongest first.
CREATE OR REPLACE MACRO _actdb_store.by_sign(sign, signed, size) AS
    CASE lower(trim(sign)) WHEN 'positive' THEN -signed WHEN 'negative' THEN signed ELSE -size END;

-- `w` is a row of weights.
CREATE OR REPLACE MACRO _actdb_store.kernel_norm(w) AS coalesce(sqrt(list_dot_product(w.kernel, w.kernel)), abs(w.weight))::FLOAT;
