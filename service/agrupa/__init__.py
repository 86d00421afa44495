"""Agrupa: a stateless REST service for cluster analysis."""
