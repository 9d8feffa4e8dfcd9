"""Expert rules and semantic networks. Their text is parsed, never executed as code."""
