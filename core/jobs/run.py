"""Run a job in this process."""

from __future__ import annotations

from collections.abc import Mapping
from importlib import import_module
from typing import Any

from ..feedback import Feedback
from ..raster.source import configure_gdal
from .job import Job, Result


def run_job(job: Mapping[str, Any], feedback: Feedback | None = None) -> Result:
    """Run a job given as a dictionary with the fields of `Job`. Its kind names a handler."""
    configure_gdal()
    # Only the requested handler is imported, since start-up counts in small jobs.
    handler = import_module(f".handlers.{job['kind']}", __package__)
    result: Result = handler.handle_job(Job(**job), feedback or Feedback())
    return result
