-- Users' names to ids. The plain lookups fold to constants, so DuckDB skips the rows of other units. The check_ macros
-- return 1 or raise; they only fire reliably as `FROM range(check_...(...))`. Each use of a macro is bound anew at every
-- call, which is most of a small query's time, so keep them lean. See test_an_unneeded_error_is_dropped.

CREATE OR REPLACE MACRO _actdb_store.nearest(given, choices) AS
    list_aggregate(
        list_select(choices, list_grade_up([-jaro_winkler_similarity(lower(c), lower(given)) FOR c IN choices]))[:5],
        'string_agg', ', '
    );

CREATE OR REPLACE MACRO _actdb_store.keys_of(names) AS [lower(trim(n)) FOR n IN coalesce(names, [])];

CREATE OR REPLACE MACRO _actdb_store.layer_part(unit) AS regexp_extract(unit, '^(.*):\s*\d+\s*$', 1);

CREATE OR REPLACE MACRO _actdb_store.typed_channel(unit) AS TRY_CAST(regexp_extract(unit, ':\s*(\d+)\s*$', 1) AS INTEGER);

-- {layer_id, dataset_id, layer, channels, kind, first}, or NULL. `first` is NULL unless the name is of a branch of the layer.
CREATE OR REPLACE MACRO _actdb_store.find_layer(layer, scan) AS
    _actdb_store.layers_by_name()[concat(scan, '/', lower(trim(layer)))];

CREATE OR REPLACE MACRO _actdb_store.find_unit(unit, scan) AS _actdb_store.find_layer(_actdb_store.layer_part(unit), scan);

CREATE OR REPLACE MACRO _actdb_store.channel_of(unit, scan) AS
    _actdb_store.typed_channel(unit) + coalesce(_actdb_store.find_unit(unit, scan).first, 0);

-- `choices` are the scans that fit. NULL if there are none, and the scan is not at fault.
CREATE OR REPLACE MACRO _actdb_store.why_no_scan(scan, choices) AS CASE
    WHEN _actdb_store.scan_names() IS NULL THEN 'This index has no scan of images or text. Make one with `actdb ingest images FOLDER` or `actdb ingest text CORPUS`.'
    WHEN NOT list_contains(_actdb_store.scan_names(), scan)
        THEN concat('Unknown scan ''', scan, '''. Nearest: ', _actdb_store.nearest(scan, _actdb_store.scan_names()), '.')
    ELSE 'Say which scan: ' || list_aggregate(choices, 'string_agg', ', ')
        || '. Pass scan (--scan, where a command has it), or choose one with `actdb default NAME`.'
END;

CREATE OR REPLACE MACRO _actdb_store.check_scan(scan) AS CASE WHEN _actdb_store.scans_by_name()[concat(scan)] IS NULL
    THEN error(_actdb_store.why_no_scan(scan, _actdb_store.scan_names())) ELSE 1 END;

CREATE OR REPLACE MACRO _actdb_store.why_no_layer(layer, scan) AS coalesce(
    _actdb_store.why_no_scan(scan, _actdb_store.scans_with_layer()[concat(scan, '/', lower(trim(layer)))]),
    concat(
        'Unknown layer ''', layer, '''. Nearest: ', _actdb_store.nearest(concat(layer), _actdb_store.layer_names()[concat(scan)]),
        '. Only the layers that were scanned are here', ', in the scan ' || scan, '.'
    )
);

CREATE OR REPLACE MACRO _actdb_store.check_layer(layer, scan) AS CASE
    WHEN _actdb_store.find_layer(layer, scan) IS NULL THEN error(_actdb_store.why_no_layer(layer, scan))
    WHEN _actdb_store.find_layer(layer, scan).first IS NULL THEN 1
    ELSE error(layer || ' is only a branch of a scanned layer. Name the whole layer, without the dot and what follows it.')
END;

CREATE OR REPLACE MACRO _actdb_store.check_unit(unit, scan) AS CASE
    WHEN _actdb_store.typed_channel(unit) < _actdb_store.find_unit(unit, scan).channels THEN 1
    WHEN _actdb_store.typed_channel(unit) IS NULL
        THEN error(concat('''', unit, ''' is not a unit. Write LAYER:CHANNEL, such as mixed4e:55.'))
    ELSE error(coalesce(
        'Unknown channel in ' || unit || '. That layer has channels 0 to ' || _actdb_store.find_unit(unit, scan).channels - 1 || '.',
        _actdb_store.why_no_layer(_actdb_store.layer_part(unit), scan)
    ))
END;

CREATE OR REPLACE MACRO _actdb_store.check_known(names, known, dataset_id) AS coalesce([
    CASE WHEN list_contains(known, lower(trim(n))) THEN 1 ELSE error(coalesce(
        concat('Unknown category ''', n, '''. ', CASE WHEN contains(n, '/') THEN 'Here, list several with commas. ' END, 'Nearest: ')
            || _actdb_store.nearest(concat(n), known) || '.',
        'This scan''s ' || _actdb_store.input_noun().many || ' have no labels. Add them with ' || _actdb_store.label_commands()[dataset_id] || '.', 'This scan has no labels.'
    )) END FOR n IN names
][1], 1);

CREATE OR REPLACE MACRO _actdb_store.check_categories(names, dataset_id) AS
    _actdb_store.check_known(names, _actdb_store.category_keys()[dataset_id], dataset_id);

CREATE OR REPLACE MACRO _actdb_store.check_pole(pole) AS
    CASE WHEN lower(pole) IN ('max', 'min') THEN 1 ELSE error(concat('pole is ''max'' or ''min'', not ''', pole, '''.')) END;

CREATE OR REPLACE MACRO _actdb_store.check_count(name, given) AS
    CASE WHEN given < 0 THEN error(name || ' cannot be negative.') ELSE 1 END;

-- `found` is a layer, or NULL if another check will say why there is none.
CREATE OR REPLACE MACRO _actdb_store.check_kind(found, kind) AS CASE WHEN found.kind <> kind THEN error(if(
    kind = 'text', 'This query is for text, and that layer was scanned on images. Ask top_images.',
    'This query is for images, and that layer was scanned on text. Ask top_passages.'
)) ELSE 1 END;
