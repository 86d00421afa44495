"""Bytes to tables, and results to bytes."""
