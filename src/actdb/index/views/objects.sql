-- One row for each annotation that has a place, in the upright original's pixels.
SELECT
    o.input_key AS image_key,  -- The image.
    s.name AS source,  -- The label source.
    o.category,  -- The category.
    o.x,  -- Left edge of the box.
    o.y,  -- Top edge of the box.
    o.width,  -- Width of the box.
    o.height,  -- Height of the box.
    o.is_crowd,  -- Whether it marks a crowd of such things rather than one.
    o.mask_pixels,  -- How many pixels its mask holds; NULL if there is only a box.
    o.object_key  -- Stands for the object, until its source is loaded again.
FROM _actdb_store.objects o
JOIN _actdb_store.label_sources s USING (label_source_id)
