-- Every unit of a layer, by name and with its note.
CREATE OR REPLACE MACRO _actdb_store.units_of(wanted_layer) AS TABLE
SELECT u.*, n.note
FROM (SELECT l.*, unnest(range(l.channels))::INTEGER AS channel FROM _actdb_store.layer_details l WHERE l.layer_id = wanted_layer) u
LEFT JOIN _actdb_store.notes n ON n.model_fingerprint = u.model_fingerprint AND n.layer = u.layer AND n.channel = u.channel;

-- As unit_peaks, for every unit of a layer. An input in which a unit is 0 throughout may have no row.
CREATE OR REPLACE MACRO _actdb_store.layer_peaks(wanted_layer, pole) AS TABLE
SELECT
    a.layer_id, a.channel, a.input_key, _actdb_store.has_peak(a, u, pole) AS has_peak, a.max_value = a.min_value AS is_flat,
    CASE lower(pole) WHEN 'max' THEN a.max_value ELSE a.min_value END AS value,
    CASE lower(pole) WHEN 'max' THEN a.max_value ELSE -a.min_value END AS strength,
    CASE lower(pole) WHEN 'max' THEN a.max_position ELSE a.min_position END AS position, u.floor_value
FROM _actdb_store.stored_peaks a JOIN _actdb_store.unit_profiles u USING (layer_id, channel) WHERE a.layer_id = wanted_layer;

-- The value that a unit must pass to fire, or NULL if any value may count. `l` is its layer and `p` its profile.
CREATE OR REPLACE MACRO _actdb_store.firing_threshold(l, p) AS coalesce(p.floor_value, CASE WHEN l.feeds_relu THEN 0 END);

-- The mean and standard deviation of the strengths of each unit of a layer whose strength varies.
CREATE OR REPLACE MACRO _actdb_store.unit_scales(wanted_layer, pole) AS TABLE
SELECT
    p.channel, p.inputs, p.floor_value,
    CASE lower(pole) WHEN 'max' THEN p.mean_max ELSE -p.mean_min END AS centre,
    CASE lower(pole) WHEN 'max' THEN p.spread_max ELSE p.spread_min END AS spread
FROM _actdb_store.unit_profiles p WHERE p.layer_id = wanted_layer AND spread > 0;

-- A group is one category, or several with slashes or commas between them. A category's own name may have either.
CREATE OR REPLACE MACRO _actdb_store.group_names(label, known) AS
    CASE WHEN list_contains(known, lower(trim(label))) THEN [label] ELSE regexp_split_to_array(concat(label), '[/,]') END;

CREATE OR REPLACE MACRO _actdb_store.check_groups(labels, dataset) AS [
    _actdb_store.check_known(flatten([_actdb_store.group_names(label, known) FOR label IN labels]), known, dataset)
    FOR known IN [_actdb_store.category_keys()[dataset]]
][1];

-- Each group, numbered from 1, and after them 'none of these'.
CREATE OR REPLACE MACRO _actdb_store.named_groups(labels, dataset) AS TABLE
WITH named AS (
    SELECT g.place, trim(g.label) AS label, _actdb_store.keys_of(_actdb_store.group_names(g.label, known.keys)) AS keys
    FROM unnest(labels) WITH ORDINALITY g(label, place), (
        SELECT list(lower(c.category)) AS keys
        FROM _actdb_store.categories c JOIN _actdb_store.label_sources s USING (label_source_id) WHERE s.dataset_id = dataset
    ) known
)
SELECT *, false AS is_rest FROM named
UNION ALL
SELECT count(*) + 1, 'none of these', flatten(list(keys)), true FROM named HAVING count(*) > 0;

-- The inputs of a layer that have one of a group's categories (is_present), or that may have one since they were not
-- checked for them all (NULL). Every other input is known to have none.
CREATE OR REPLACE MACRO _actdb_store.group_exceptions(labels, dataset, wanted_layer) AS TABLE
WITH named AS MATERIALIZED (
    SELECT g.place, list_distinct(g.keys) AS keys FROM _actdb_store.named_groups(labels, dataset) g
), asked AS (
    SELECT place, len(keys) AS size, unnest(keys) AS category_key FROM named
), checked AS MATERIALIZED (
    SELECT g.place, k.checklist_id
    FROM asked g JOIN _actdb_store.category_pools c USING (category_key) JOIN _actdb_store.pool_checklists k USING (dataset_id, pool_id)
    WHERE c.dataset_id = dataset
    GROUP BY g.place, g.size, k.checklist_id HAVING count(*) = g.size
), unchecked AS (
    SELECT t.input_key, t.checklist_id FROM _actdb_store.input_labels t
    ANTI JOIN (FROM checked WHERE place = len(labels) + 1) USING (checklist_id) WHERE t.dataset_id = dataset
    UNION ALL
    SELECT u.input_key, NULL FROM _actdb_store.unlabelled_inputs u WHERE u.dataset_id = dataset
)
SELECT place, input_key, bool_or(is_present) AS is_present
FROM (
    SELECT g.place, l.input_key, true AS is_present FROM _actdb_store.labels l JOIN asked g ON g.category_key = lower(l.category)
    UNION ALL
    SELECT g.place, u.input_key, NULL FROM unchecked u CROSS JOIN named g ANTI JOIN checked USING (place, checklist_id)
)
WHERE input_key IN (SELECT h.input_key FROM _actdb_store.layer_inputs h WHERE h.layer_id = wanted_layer)
GROUP BY place, input_key;

-- Whether each input of a layer is in each group that was named, where that is known.
CREATE OR REPLACE MACRO _actdb_store.group_members(labels, dataset, wanted_layer) AS TABLE
SELECT place, input_key, coalesce(e.is_present, false) AS is_member
FROM _actdb_store.layer_inputs h CROSS JOIN range(1, coalesce(len(labels), 0) + 1) g(place)
LEFT JOIN _actdb_store.group_exceptions(labels, dataset, wanted_layer) e USING (place, input_key)
WHERE h.layer_id = wanted_layer AND (e.place IS NULL OR e.is_present);

-- From the sum of the ranks, counted from 1 with ties sharing their mean, of the inputs that have a category.
CREATE OR REPLACE MACRO _actdb_store.auroc(rank_sum, having_it, lacking_it) AS
    (rank_sum - having_it * (having_it + 1) / 2) / nullif(having_it * lacking_it, 0);

-- The key of an input of a layer, given as its name or its key. A document's name means its first passage. Names are too
-- many for a constant, so this raises by being the value that the answer needs.
CREATE OR REPLACE MACRO _actdb_store.find_input(given, wanted_layer) AS TABLE
SELECT coalesce(found.input_key, error(concat(
    'This scan has no ', _actdb_store.input_noun().one, ' ''', given, '''. Give its name or its key. Nearest: ',
    array_to_string([name FOR name, n IN found.nearest IF list_position(found.nearest, name) = n], ', '), '.'
))) AS input_key
FROM (
    SELECT
        coalesce(
            min(i.input_key) FILTER (i.name = trim(given)), min(i.input_key) FILTER (nfc_normalize(i.name) = nfc_normalize(trim(given))),
            min(i.input_key) FILTER (i.input_key::VARCHAR = trim(given))
        ) AS input_key,
        arg_min(i.name, (-jaro_similarity(i.name, concat(given)), i.name), 3) AS nearest
    FROM _actdb_store.inputs i
    WHERE i.input_key IN (SELECT h.input_key FROM _actdb_store.layer_inputs h WHERE h.layer_id = wanted_layer)
) found;

CREATE OR REPLACE MACRO _actdb_store.check_labelled(dataset) AS CASE
    WHEN dataset IS NULL OR map_contains(_actdb_store.category_keys(), dataset) THEN 1
    ELSE error('This scan''s ' || _actdb_store.input_noun().many || ' have no labels. Add them with ' || _actdb_store.label_commands()[dataset] || '.')
END;

CREATE OR REPLACE MACRO _actdb_store.check_that(is_right, message) AS CASE WHEN is_right THEN 1 ELSE error(message) END;

CREATE OR REPLACE MACRO _actdb_store.check_support(label, having_it, lacking_it, fewest) AS CASE
    WHEN least(having_it, lacking_it) >= greatest(fewest, 1) THEN true
    ELSE error(concat(
        'Too few ', _actdb_store.input_noun().many, ' to judge ', label, ': ', having_it, ' with and ', lacking_it, ' known to be without. ',
        CASE WHEN least(having_it, lacking_it) > 0 THEN concat('Lower min_images from ', fewest, '.') ELSE 'Label more of them.' END
    ))
END;

-- The name of the scan that a unit is taken from.
CREATE OR REPLACE MACRO _actdb_store.scan_of(unit, scan) AS coalesce(scan, [
    name FOR name IN _actdb_store.scan_names()
    IF _actdb_store.find_unit(unit, name).layer_id = _actdb_store.find_unit(unit, scan).layer_id
][1]);

-- The correlation of each unit of a layer with a unit, over the inputs that both have. It is built from sums, to which a
-- row that is missing for being 0 adds a known amount.
CREATE OR REPLACE MACRO _actdb_store.correlations(unit, pole, scan, other_layer, other_scan) AS TABLE
WITH _actdb_given AS MATERIALIZED (
    SELECT s.other_key AS input_key, g.strength - avg(g.strength) OVER () AS centred, g.strength
    FROM _actdb_store.unit_peaks(unit, pole, scan) g
    JOIN _actdb_store.same_inputs(_actdb_store.find_unit(unit, scan), _actdb_store.find_layer(other_layer, other_scan)) s USING (input_key)
), _actdb_sums AS (
    SELECT
        channel, s.centre, count(*) AS stored, sum(p.strength * g.centred) AS products, sum(p.strength - s.centre) AS total,
        sum((p.strength - s.centre) * (p.strength - s.centre)) AS squares
    FROM _actdb_store.layer_peaks(_actdb_store.find_layer(other_layer, other_scan).layer_id, pole) p
    JOIN _actdb_given g USING (input_key)
    JOIN _actdb_store.unit_scales(_actdb_store.find_layer(other_layer, other_scan).layer_id, pole) s USING (channel)
    GROUP BY channel, s.centre
), _actdb_spreads AS (
    SELECT
        c.channel, c.products, g.inputs, g.squares AS given_squares, c.squares + (g.inputs - c.stored) * c.centre ^ 2 AS all_squares,
        all_squares - (c.total - (g.inputs - c.stored) * c.centre) ^ 2 / g.inputs AS own_squares
    FROM _actdb_sums c, (SELECT count(*) AS inputs, sum(centred ^ 2) AS squares FROM _actdb_given HAVING min(strength) < max(strength)) g
)
-- Rounded, since threads add in any order and ties must be repeatable.
SELECT u.*, round(c.products / sqrt(greatest(c.own_squares, 0) * c.given_squares), 6) AS correlation, c.inputs AS images
FROM range(
    _actdb_store.check_unit(unit, scan) * _actdb_store.check_layer(other_layer, other_scan)
) checked, _actdb_spreads c
JOIN _actdb_store.units_of(_actdb_store.find_layer(other_layer, other_scan).layer_id) u ON u.channel = c.channel
WHERE c.own_squares > 1e-12 * c.all_squares;
