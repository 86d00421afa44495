"""Parquet files that stay where they are: finding them, reading them in parts, and running over the parts."""
