-- The columns that say where a peak is, as input_columns has them.
SELECT concat(
    if(bool_and(kind = 'text'), [], ['peak_row', 'peak_col', 'peak_x', 'peak_y']),
    if(bool_or(kind = 'text'), ['position', 'token', 'peak_start', 'peak_end', 'text'], [])
)
FROM _actdb_store.datasets
