"""Running the worker and pip from QGIS."""
