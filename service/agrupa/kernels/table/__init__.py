"""Typed tables, and how they become rows of numbers."""
