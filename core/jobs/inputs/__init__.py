"""The rules that turn parameter values into a job's inputs, for QGIS and for Python."""
