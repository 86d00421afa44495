"""Judging clusters: how many, how real, how good, and what sets them apart."""
