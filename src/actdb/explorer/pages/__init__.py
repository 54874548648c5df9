"""One module for each page. Its `page` function runs in a worker and returns what the template shows."""
