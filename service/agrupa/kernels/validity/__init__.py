"""Figures that judge a clustering."""
