"""Conversions between QGIS's objects and the engine's jobs."""
