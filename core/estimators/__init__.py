"""Methods that are fitted to arrays and predict on arrays."""
