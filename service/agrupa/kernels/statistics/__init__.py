"""Moments and quantiles by group, and tests of differences between groups."""
