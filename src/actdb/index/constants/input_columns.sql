-- The columns that name an input, in the results of queries that serve every kind. An index gives those of the kinds it has.
SELECT concat(
    if(bool_and(kind = 'text'), [], ['image_key', 'file_name']),
    if(bool_or(kind = 'text'), ['passage_key', 'document'], [])
)
FROM _actdb_store.datasets
