"""Checks on training data, before a classifier is fitted."""
