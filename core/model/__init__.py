"""A fitted estimator with the metadata needed to apply it, and its file format."""
