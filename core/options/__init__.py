"""Option classes, one module for each domain."""
