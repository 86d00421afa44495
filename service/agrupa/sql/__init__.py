"""A stored model as one SQL query. sqlglot writes it, so that names and levels stay text in every dialect."""
