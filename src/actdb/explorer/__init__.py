"""The local web page. The server never opens the index: watched workers do, one page at a time."""
