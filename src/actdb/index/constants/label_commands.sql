-- A dataset's id to the command that labels it.
SELECT map(list(dataset_id), list('`actdb ingest labels PATH --dataset ' || _actdb_store.shell_word(name) || '`'))
FROM _actdb_store.datasets
