"""Typed results to JSON, CSV, Arrow, plots and the report."""
