"""Comparing classifiers on the same held-out areas, and choosing among them."""
