"""What outputs need from QGIS: sinks, open layers and styles."""
