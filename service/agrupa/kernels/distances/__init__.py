"""Measures, and the tiles of distances that every algorithm consumes."""
