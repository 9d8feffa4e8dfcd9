"""One typed function for each algorithm. None imports another."""
