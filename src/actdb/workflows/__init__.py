"""The demo and the study: a few calls of ingest, queries and render."""
