-- These checks pass a unit that does not exist, which unit_peaks then explains.

CREATE OR REPLACE MACRO _actdb_store.check_probe(layer_id, probe, scan) AS CASE
    WHEN layer_id IS NULL OR _actdb_store.probe_layers()[layer_id][concat(probe)] IS NOT NULL THEN 1
    ELSE error(coalesce(
        coalesce('No labelled scan ''' || probe || ''' has this model and layer.', 'Say which probe.') || ' Pass probe, one of: '
            || array_to_string([name FOR name IN map_keys(_actdb_store.probe_layers()[layer_id]) IF name <> ''], ', ') || '.',
        'No labelled probe was scanned with the same model, weights and layer as this scan; `actdb info` lists them. '
            || 'Add one with `actdb ingest shapes --scan ' || _actdb_store.shell_word(scan) || '`, or scan pictures of your own with --labels and --probe.'
    ))
END;

CREATE OR REPLACE MACRO _actdb_store.check_attributed(unit, scan, layer_id) AS CASE
    WHEN layer_id IS NULL OR list_contains(_actdb_store.attributed_channels()[layer_id], _actdb_store.channel_of(unit, scan)) THEN 1
    ELSE error(concat(
        unit, ' has no attributions in this scan. Add them with `actdb ingest attributions --unit ', _actdb_store.shell_word(unit),
        ' --scan ' || _actdb_store.shell_word(scan), '`. A unit that never fires can have none.'
    ))
END;

-- One row for each input of a unit that has attributions.
CREATE OR REPLACE MACRO _actdb_store.unit_sources(unit, scan) AS TABLE
SELECT
    l.scan, u.source_layer AS layer, w.channel, w.weight, if(w.weight IS NULL, NULL, rank() OVER (ORDER BY w.weight DESC)) AS weight_rank,
    len(u.weights) AS out_of, u.branch, u.through, n.note
FROM range(_actdb_store.check_unit(unit, scan) * _actdb_store.check_attributed(unit, scan, _actdb_store.find_unit(unit, scan).layer_id)) checked,
    _actdb_store.attributed_units u
JOIN _actdb_store.layer_details l USING (layer_id)
CROSS JOIN LATERAL (SELECT unnest(u.weights) AS weight, unnest(range(len(u.weights)))::INTEGER AS channel) w
LEFT JOIN _actdb_store.notes n ON n.model_fingerprint = l.model_fingerprint AND n.layer = u.source_layer AND n.channel = w.channel
WHERE u.layer_id = _actdb_store.find_unit(unit, scan).layer_id AND u.channel = _actdb_store.channel_of(unit, scan);

-- A unit's peaks with their images' labels, and whether each has attributions.
CREATE OR REPLACE MACRO _actdb_store.attributable_peaks(unit, pole, containing, excluding, scan) AS TABLE
SELECT p.input_key, p.strength, p.value, i.name, t.category_keys, t.checklist_id, d.input_key IS NOT NULL AS is_attributed
FROM _actdb_store.filtered_peaks(unit, pole, containing, excluding, scan) p
JOIN _actdb_store.inputs i USING (input_key)
LEFT JOIN _actdb_store.input_labels t USING (input_key)
LEFT JOIN _actdb_store.attributed_inputs d ON d.layer_id = p.layer_id AND d.channel = p.channel AND d.input_key = p.input_key
    AND d.is_max = (lower(pole) = 'max')
WHERE p.has_peak;

CREATE OR REPLACE MACRO _actdb_store.unit_attributions(unit, pole, scan) AS TABLE
SELECT a.input_key, a.source_channel, a.contribution
FROM _actdb_store.attributions a
WHERE a.layer_id = _actdb_store.find_unit(unit, scan).layer_id AND a.channel = _actdb_store.channel_of(unit, scan)
    AND a.is_max = (lower(pole) = 'max');

-- A unit's peaks that are in a facet, ranked among all its peaks.
CREATE OR REPLACE MACRO _actdb_store.facet_peaks(unit, scan) AS TABLE
SELECT p.*, f.facet, f.silhouette, f.chance_silhouette
FROM _actdb_store.ranking(
    unit, 1000 * _actdb_store.check_attributed(unit, scan, _actdb_store.find_unit(unit, scan).layer_id), 'max', []::VARCHAR[], []::VARCHAR[], scan
) p
JOIN _actdb_store.facets f USING (layer_id, channel, input_key);
