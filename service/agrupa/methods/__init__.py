"""One module for each clustering method, and their registry."""
