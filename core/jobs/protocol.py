"""The worker's side of a job: reading the request file, and encoding the result."""

from __future__ import annotations

import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from osgeo import gdal, osr

from ..feedback import Feedback
from ..runtime.dependencies import get_package_directory_name
from .run import run_job
from .table_transport import encode_table


def run_job_file(job_file: Path, send_message: Callable[[str, object], None]) -> dict[str, Any]:
    """Run the request in `job_file`, and return its result in JSON-serializable form."""
    request = json.loads(job_file.read_text(encoding="utf-8"))
    for key, value in request["gdal"].items():
        gdal.SetConfigOption(key, value)
    osr.SetPROJSearchPaths(request["proj"])
    if request["packages"]:
        # Prepended, since torch may need newer packages than QGIS has. The directory never
        # contains numpy or SciPy.
        sys.path.insert(0, str(Path(request["packages"], get_package_directory_name())))

    result = run_job(request["job"], Feedback(send_message))
    tables = {
        name: encode_table(table, job_file.with_name(f"{name}.jsonl"))
        for name, table in result.tables.items()
    }
    return {"values": result.values, "tables": tables}
