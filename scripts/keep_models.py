"""Saves a model of each method that has none in the current format, with its predictions.

    python3 scripts/run.py python scripts/keep_models.py

The tests open these files in every later version.
"""

from __future__ import annotations

import tempfile
from importlib import import_module
from pathlib import Path

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        import_module("thematica.test.support.model_fixtures").create_missing_model_fixtures(
            Path(directory)
        )
