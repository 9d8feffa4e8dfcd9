"""Classifiers that serve only as members of the ensemble. They need no search and no package."""
