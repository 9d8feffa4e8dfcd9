"""Checking the destinations of a run, and committing its outputs as one transaction."""
