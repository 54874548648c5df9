-- 'SCAN/spelling' to that layer's ids and size. With no scan before the slash, the layer meant when none is named.
WITH scanned AS (
    SELECT *, {layer_id: layer_id, dataset_id: dataset_id, layer: layer, channels: channels, kind: kind, first: first_channel} AS found
    FROM _actdb_store.layer_spellings WHERE layer_id IS NOT NULL
)
SELECT map(list(name ORDER BY name), list(found ORDER BY name))
FROM (
    SELECT scan || '/' || spelling AS name, found FROM scanned
    UNION ALL
    SELECT '/' || spelling, found
    FROM scanned SEMI JOIN (SELECT spelling, _actdb_store.scan_meant(s) AS scan FROM scanned s GROUP BY spelling) USING (spelling, scan)
)
