"""The worker process: ``python worker.py JOB_FILE [DIRECTORY...]``.

It writes one JSON ``[kind, value]`` message a line to standard output, ending with ``result`` or
``error``. If standard input closes, the parent has died: the worker then deletes the directories,
which it created to hold unfinished outputs, and exits.
"""

from __future__ import annotations

import contextlib
import importlib
import importlib.util
import json
import os
import shutil
import signal
import sys
import threading
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

_PLUGIN_ROOT = Path(__file__).resolve().parents[2]
_PROGRESS_STEP = 0.002


def main(job_file: Path, directories: list[str]) -> NoReturn:
    """Run the job in `job_file`, and then wait until the parent kills this process or dies."""
    # Libraries print, and on Windows a thread blocked on descriptor 0 stalls their loading.
    parent_pipe, channel = os.dup(0), os.fdopen(os.dup(1), "w", encoding="utf-8")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    lock, last_progress = threading.Lock(), -1.0

    def clean_up_and_exit() -> NoReturn:
        # A job still running may add a file while its directory is being emptied.
        for directory in directories * 2:
            shutil.rmtree(directory, ignore_errors=True)
        os._exit(1)

    def wait_for_parent_exit() -> NoReturn:
        os.read(parent_pipe, 1)
        clean_up_and_exit()

    def send_message(kind: str, value: Any) -> None:
        nonlocal last_progress
        # A large raster has thousands of blocks, and each message wakes QGIS.
        if kind == "progress":
            if abs(value - last_progress) < _PROGRESS_STEP:
                return
            last_progress = value
        with lock:
            try:
                print(json.dumps([kind, value]), file=channel, flush=True)
            except OSError:
                clean_up_and_exit()

    for directory in directories:
        # A directory that cannot be made is reported when its output is written.
        with contextlib.suppress(OSError):
            Path(directory).mkdir()
    threading.Thread(target=wait_for_parent_exit, daemon=True).start()
    send_message(*_execute_job(job_file, send_message))
    # The parent may still die before it has moved the outputs into place.
    wait_for_parent_exit()


def _execute_job(job_file: Path, send_message: Callable[[str, object], None]) -> tuple[str, Any]:
    _load_package()
    user_error_type = importlib.import_module("thematica.core.errors").ThematicaError
    try:
        protocol = importlib.import_module("thematica.core.jobs.protocol")
        return "result", protocol.run_job_file(job_file, send_message)
    except user_error_type as error:
        return "error", str(error)
    except MemoryError:
        return "error", "The job ran out of memory; try fewer THREADS or fewer bands."
    except ImportError as error:
        return "error", f"The Python at '{sys.executable}' cannot load a package: {error}."
    except OSError as error:
        return "error", f"A file could not be read or written: {error.strerror or error}."
    except Exception as error:
        send_message("debug", traceback.format_exc())
        return "error", f"Thematica failed unexpectedly ({type(error).__name__}: {error})."


def _load_package() -> None:
    """Import the plugin directory as ``thematica``, whatever its name."""
    sys.path[:] = [
        entry for entry in sys.path if Path(entry).resolve() != _PLUGIN_ROOT / "core" / "jobs"
    ]
    spec = importlib.util.spec_from_file_location("thematica", _PLUGIN_ROOT / "__init__.py")
    if spec is not None:
        sys.modules["thematica"] = importlib.util.module_from_spec(spec)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
