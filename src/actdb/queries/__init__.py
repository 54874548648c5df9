"""The saved queries, one .sql file each, and the catalog that reads them."""
