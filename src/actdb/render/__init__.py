"""Rows to tables, files, sheets and reports."""
