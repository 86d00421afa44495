"""Arrow and Parquet, with what pandas and polars declare in them."""
