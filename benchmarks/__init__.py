"""Agrupa over HTTP against its peers in process. See docs/performance.md."""
