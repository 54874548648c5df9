-- The columns that describe a region, as input_columns has them.
SELECT concat(
    if(bool_and(kind = 'text'), [], ['is_crowd', 'x', 'y', 'width', 'height', 'source', 'object_key']),
    if(bool_or(kind = 'text'), ['span_start', 'span_end', 'span_source'], [])
)
FROM _actdb_store.datasets
