"""The typed Python API. The top-level package exports its public names lazily."""
