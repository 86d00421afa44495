"""From files, JSON and Parquet sources to a Table: finding the table, then typing its columns."""
