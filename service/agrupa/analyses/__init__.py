"""One function for each endpoint, from a table and options to a typed result, and their catalogue."""
