-- A layer's id to the reason, if there is one, that nothing can be said of what lies under its peaks.
SELECT map(list(layer_id), list(problem))
FROM (
    SELECT layer_id, CASE
        WHEN centres = 'none' THEN 'The layer ' || layer || ' has no grid, so its peaks have no place in the picture.'
        WHEN dataset_id IN (
            SELECT dataset_id FROM _actdb_store.label_sources WHERE label_source_id IN (
                SELECT label_source_id FROM _actdb_store.objects UNION SELECT label_source_id FROM _actdb_store.spans
            )
        ) THEN NULL
        WHEN centres = 'tokens' THEN 'This scan''s documents have no labelled spans, so nothing says what is under a peak. '
            || 'Add some with ' || _actdb_store.label_commands()[dataset_id] || ' and --span-column.'
        ELSE 'No label of this scan''s images has a box or mask, so nothing says what is under a peak. '
            || 'Add COCO or YOLO labels with ' || _actdb_store.label_commands()[dataset_id] || '.'
    END AS problem
    FROM _actdb_store.layer_details
)
WHERE problem IS NOT NULL
