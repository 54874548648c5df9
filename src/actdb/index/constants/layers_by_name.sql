-- 'SCAN/layer' to that layer's ids and size, for each way to spell the layer. With no scan before the slash, the
-- layer meant when none is named: the default scan's, or that of the only scan that has it and is no probe.
SELECT map(list(name), list(found))
FROM (
    SELECT scan || '/' || spelling AS name, {layer_id: layer_id, dataset_id: dataset_id, channels: channels} AS found
    FROM _actdb_store.layer_spellings
    UNION ALL
    SELECT '/' || spelling, arg_max({layer_id: layer_id, dataset_id: dataset_id, channels: channels}, is_default)
    FROM _actdb_store.layer_spellings
    WHERE is_default OR NOT is_probe
    GROUP BY spelling
    HAVING count(*) = 1 OR bool_or(is_default)
)
