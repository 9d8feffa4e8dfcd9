"""Running a job in a worker process, and relaying its messages."""

from __future__ import annotations

import json
import signal
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from osgeo import gdal, osr

from ..errors import ThematicaError
from ..feedback import Feedback
from ..outputs.staging import Staging
from ..runtime.interpreter import build_worker_environment
from ..runtime.process import spawn_python
from ..tables import Table
from .table_transport import decode_table

_WORKER_SCRIPT = Path(__file__).with_name("worker.py")


class WorkerResult(NamedTuple):
    """A job's values and tables, by output name. Rows are read from the scratch directory."""

    values: dict[str, Any]
    tables: dict[str, Table]


@contextmanager
def run_worker_job(
    job: Mapping[str, Any],
    staging: Staging,
    feedback: Feedback | None = None,
    *,
    package_directory: Path | None = None,
    check_canceled: Callable[[], None] | None = None,
) -> Iterator[WorkerResult]:
    """Run `job` with this process's GDAL configuration, and yield its result.

    The worker lives until the block ends, to delete `staging`'s directories if this process dies.

    Args:
        job: As for `run_job`, and serializable as JSON.
        package_directory: The root of the optional packages that Thematica installed, if any.
        check_canceled: Called many times a second. It raises to kill the worker.
    """
    request = {
        "job": job,
        "gdal": gdal.GetConfigOptions() if hasattr(gdal, "GetConfigOptions") else {},
        "proj": osr.GetPROJSearchPaths(),
        "packages": str(package_directory or ""),
    }
    job_file, log_path = map(staging.allocate_scratch_path, (".json", ".log"))
    job_file.write_text(json.dumps(request), encoding="utf-8")
    arguments = [_WORKER_SCRIPT, job_file, *staging.directories]
    environment = build_worker_environment()
    with (
        log_path.open("wb") as log,
        spawn_python(arguments, check_canceled, stderr=log, env=environment) as (worker, lines),
    ):
        result = _dispatch_messages(lines, feedback or Feedback())
        if result is None:
            raise ThematicaError(_format_exit_error(worker.wait(), log_path))
        yield result


def decode_result(message: Mapping[str, Any]) -> WorkerResult:
    """Convert the value of the worker's ``result`` message."""
    tables = {name: decode_table(entry) for name, entry in message["tables"].items()}
    return WorkerResult(message["values"], tables)


def _dispatch_messages(lines: Iterator[bytes], feedback: Feedback) -> WorkerResult | None:
    """Pass messages to `feedback` until the result arrives. Return `None` if it never does."""
    handlers: dict[str, Callable[[Any], None]] = {
        "progress": feedback.set_progress,
        "info": feedback.log_info,
        "warning": feedback.log_warning,
        "debug": lambda text: feedback.send("debug", text),
    }
    for line in lines:
        # A sitecustomize module may print before the worker has redirected standard output.
        if not (line.startswith(b'["') and line.endswith(b"\n")):
            continue
        kind, value = json.loads(line)
        if kind == "error":
            raise ThematicaError(value)
        if kind == "result":
            return decode_result(value)
        handlers[kind](value)
    return None


def _format_exit_error(exit_code: int, log_path: Path) -> str:
    if exit_code < 0:
        signal_name = signal.strsignal(-exit_code) or f"signal {-exit_code}"
        cause = signal_name + (", as happens when memory runs out" if exit_code == -9 else "")
    else:
        log_lines = log_path.read_text(encoding="utf-8", errors="replace").strip().splitlines()
        cause = ": ".join([f"exit code {exit_code}", *log_lines[-1:]])
    return f"The worker process stopped ({cause}); nothing was written."
