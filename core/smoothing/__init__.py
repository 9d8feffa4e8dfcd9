"""Spatial context: a pixel's class given its neighbors'."""
