"""Adding an ingest's parts to the index, inside the caller's transaction."""
