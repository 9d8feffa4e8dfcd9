"""A module for each kind of job, which decodes it, calls an operation and encodes the result."""
