"""Tests of differences between groups."""
