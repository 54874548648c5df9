"""The file: its schema, and opening, reading and writing it."""
