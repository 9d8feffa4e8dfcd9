"""The rules for reading vector files and tables, on plain OGR."""
