-- Every unit of a layer, by name and with its note.
CREATE OR REPLACE MACRO _actdb_store.units_of(wanted_layer) AS TABLE
SELECT u.*, n.note
FROM (SELECT l.*, unnest(range(l.channels))::INTEGER AS channel FROM _actdb_store.layer_details l WHERE l.layer_id = wanted_layer) u
LEFT JOIN _actdb_store.notes n ON n.model_fingerprint = u.model_fingerprint AND n.layer = u.layer AND n.channel = u.channel;

-- As unit_peaks, for every unit of a layer.
CREATE OR REPLACE MACRO _actdb_store.layer_peaks(wanted_layer, pole) AS TABLE
SELECT
    a.channel, a.image_key, _actdb_store.has_peak(a, u, pole) AS has_peak, a.max_value = a.min_value AS is_flat,
    CASE lower(pole) WHEN 'max' THEN a.max_value ELSE a.min_value END AS value,
    CASE lower(pole) WHEN 'max' THEN a.max_value ELSE -a.min_value END AS strength,
    CASE lower(pole) WHEN 'max' THEN a.max_row ELSE a.min_row END AS peak_row,
    CASE lower(pole) WHEN 'max' THEN a.max_col ELSE a.min_col END AS peak_col
FROM _actdb_store.activations a JOIN _actdb_store.unit_profiles u USING (layer_id, channel) WHERE a.layer_id = wanted_layer;

-- The value that a unit must pass to fire, or NULL if any value may count. `l` is its layer and `p` its profile.
CREATE OR REPLACE MACRO _actdb_store.firing_threshold(l, p) AS coalesce(p.floor_value, CASE WHEN l.feeds_relu THEN 0 END);

-- The mean and standard deviation of the strengths of each unit of a layer whose strength varies.
CREATE OR REPLACE MACRO _actdb_store.unit_scales(wanted_layer, pole) AS TABLE
SELECT
    p.channel, p.images,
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

-- The images of a layer that have one of a group's categories (is_present), or that may have one since they were not
-- checked for them all (NULL). Every other image is known to have none.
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
    SELECT t.image_key, t.checklist_id FROM _actdb_store.image_labels t
    ANTI JOIN (FROM checked WHERE place = len(labels) + 1) USING (checklist_id) WHERE t.dataset_id = dataset
    UNION ALL
    SELECT u.image_key, NULL FROM _actdb_store.unlabelled_images u WHERE u.dataset_id = dataset
)
SELECT place, image_key, bool_or(is_present) AS is_present
FROM (
    SELECT g.place, l.image_key, true AS is_present FROM _actdb_store.labels l JOIN asked g ON g.category_key = lower(l.category)
    UNION ALL
    SELECT g.place, u.image_key, NULL FROM unchecked u CROSS JOIN named g ANTI JOIN checked USING (place, checklist_id)
)
WHERE image_key IN (SELECT h.image_key FROM _actdb_store.layer_images h WHERE h.layer_id = wanted_layer)
GROUP BY place, image_key;

-- Whether each image of a layer is in each group that was named, where that is known.
CREATE OR REPLACE MACRO _actdb_store.group_members(labels, dataset, wanted_layer) AS TABLE
SELECT place, image_key, coalesce(e.is_present, false) AS is_member
FROM _actdb_store.layer_images h CROSS JOIN range(1, coalesce(len(labels), 0) + 1) g(place)
LEFT JOIN _actdb_store.group_exceptions(labels, dataset, wanted_layer) e USING (place, image_key)
WHERE h.layer_id = wanted_layer AND (e.place IS NULL OR e.is_present);

-- The channels of a layer that may be among the k best at putting groups of images above the rest; all, if k is NULL. The
-- named table gives each image_key its `kind`: 1 or 2 for a group, and 0 for the rest. A unit is as good as its lower AUROC.
--
-- Sorting every value is slow. Counting values in bins is quick, and leaves in doubt only the pairs that share a bin.
CREATE OR REPLACE MACRO _actdb_store.contenders(known, wanted_layer, pole, k) AS TABLE
WITH _actdb_bins AS (
    SELECT
        p.channel, least(greatest(floor((p.strength - s.centre) * 64 / s.spread), -400), 400)::SMALLINT AS bin,
        count(*) AS images, sum(g.kind & 1) AS firsts, sum(g.kind >> 1) AS seconds, min(p.strength) = max(p.strength) AS is_tie
    FROM _actdb_store.layer_peaks(wanted_layer, pole) p JOIN query_table(known) g USING (image_key)
    JOIN _actdb_store.unit_scales(wanted_layer, pole) s USING (channel)
    WHERE k IS NOT NULL
    GROUP BY ALL
), _actdb_bounds AS (
    SELECT
        channel, least(sum(firsts * fewest) / nullif(sum(firsts), 0), sum(seconds * fewest) / nullif(sum(seconds), 0)) AS low,
        least(sum(firsts * most) / nullif(sum(firsts), 0), sum(seconds * most) / nullif(sum(seconds), 0)) AS high
    FROM (
        SELECT
            *, images - firsts - seconds AS rest, sum(rest) OVER (PARTITION BY channel ORDER BY bin) AS up_to,
            up_to - if(is_tie, rest / 2, rest) AS fewest, up_to - if(is_tie, rest / 2, 0) AS most
        FROM _actdb_bins
    )
    GROUP BY channel
)
SELECT u.channel FROM _actdb_store.unit_profiles u LEFT JOIN _actdb_bounds b USING (channel)
WHERE u.layer_id = wanted_layer AND coalesce(b.high + 1e-6 >= (SELECT min(low) FROM (FROM _actdb_bounds ORDER BY low DESC LIMIT k)), true);

-- From the sum of the ranks, counted from 1 with ties sharing their mean, of the images that have a category.
CREATE OR REPLACE MACRO _actdb_store.auroc(rank_sum, having_it, lacking_it) AS
    (rank_sum - having_it * (having_it + 1) / 2) / nullif(having_it * lacking_it, 0);

-- The key of an image of a layer, given as its file name or its key. File names are too many for a constant, so this
-- raises by being the value that the answer needs.
CREATE OR REPLACE MACRO _actdb_store.find_image(image, wanted_layer) AS TABLE
SELECT coalesce(found.image_key, error(concat(
    'This scan has no image ''', image, '''. Give a file_name or an image_key. Nearest: ', array_to_string(found.nearest, ', '), '.'
))) AS image_key
FROM (
    SELECT
        coalesce(
            min(i.image_key) FILTER (i.file_name = trim(image)), min(i.image_key) FILTER (nfc_normalize(i.file_name) = nfc_normalize(trim(image))),
            min(i.image_key) FILTER (i.image_key::VARCHAR = trim(image))
        ) AS image_key,
        arg_min(i.file_name, (-jaro_similarity(i.file_name, concat(image)), i.file_name), 3) AS nearest
    FROM _actdb_store.images i
    WHERE i.image_key IN (SELECT h.image_key FROM _actdb_store.layer_images h WHERE h.layer_id = wanted_layer)
) found;

CREATE OR REPLACE MACRO _actdb_store.check_labelled(dataset) AS CASE
    WHEN dataset IS NULL OR map_contains(_actdb_store.category_keys(), dataset) THEN 1
    ELSE error('This scan''s images have no labels. Add them with ' || _actdb_store.label_commands()[dataset] || '.')
END;

CREATE OR REPLACE MACRO _actdb_store.check_that(is_right, message) AS CASE WHEN is_right THEN 1 ELSE error(message) END;

CREATE OR REPLACE MACRO _actdb_store.check_support(label, having_it, lacking_it, fewest) AS CASE
    WHEN least(having_it, lacking_it) >= greatest(fewest, 1) THEN true
    ELSE error(concat(
        'Too few images to judge ', label, ': ', having_it, ' with and ', lacking_it, ' known to be without. ',
        CASE WHEN least(having_it, lacking_it) > 0 THEN concat('Lower min_images from ', fewest, '.') ELSE 'Label more of them.' END
    ))
END;

-- The name of the scan that a unit is taken from.
CREATE OR REPLACE MACRO _actdb_store.scan_of(unit, scan) AS coalesce(scan, [
    name FOR name IN _actdb_store.scan_names()
    IF _actdb_store.find_unit(unit, name).layer_id = _actdb_store.find_unit(unit, scan).layer_id
][1]);

-- The correlation of each unit of a layer with a unit, over the images that both have.
CREATE OR REPLACE MACRO _actdb_store.correlations(unit, pole, scan, other_layer, other_scan) AS TABLE
SELECT u.*, c.correlation, c.images
FROM range(
    _actdb_store.check_unit(unit, scan) * _actdb_store.check_layer(other_layer, other_scan) * _actdb_store.check_that(
        _actdb_store.find_unit(unit, scan).dataset_id = _actdb_store.find_layer(other_layer, other_scan).dataset_id,
        concat('The scan ', other_scan, ' is of another dataset than ', unit, ', so the two have no image in common.')
    )
) checked, (
    -- Rounded, since threads add in any order and ties must be repeatable.
    SELECT p.channel, round(corr(p.value, given.value), 6) AS correlation, count(*) AS images
    FROM _actdb_store.layer_peaks(_actdb_store.find_layer(other_layer, other_scan).layer_id, pole) p
    JOIN _actdb_store.unit_peaks(unit, pole, scan) given USING (image_key)
    GROUP BY p.channel
) c
JOIN _actdb_store.units_of(_actdb_store.find_layer(other_layer, other_scan).layer_id) u ON u.channel = c.channel
WHERE isfinite(c.correlation);
