"""Finding the Python interpreter for a worker: this process's own, or QGIS's."""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from ..errors import ThematicaError
from .environment import build_engine_environment

INTERPRETER_ENV_VAR = "THEMATICA_PYTHON"
# Without this flag, Windows opens a console for each process.
NO_WINDOW_FLAG = getattr(subprocess, "CREATE_NO_WINDOW", 0)
_PROBE_SCRIPT = (
    "import sys, importlib.util as u;"
    "print(*sys.version_info[:2], all(map(u.find_spec, ['numpy', 'osgeo'])))"
)


def build_worker_environment() -> dict[str, str]:
    """Return the environment variables for a worker or pip process."""
    environment = build_engine_environment()
    # An empty entry stands for the working directory, whose files could shadow any module.
    entries = environment.get("PYTHONPATH", "").split(os.pathsep)
    environment["PYTHONPATH"] = os.pathsep.join(filter(None, entries))
    return environment


def find_interpreter() -> str:
    """Return the path of an interpreter that has numpy and GDAL."""
    # Windows keeps the quotes of a pasted path.
    return _resolve_interpreter(os.environ.get(INTERPRETER_ENV_VAR, "").strip(' "'))


def iter_interpreter_candidates(
    executable: Path, prefixes: list[Path], version: str
) -> Iterator[Path]:
    """Yield possible interpreter paths. On Windows and macOS, `executable` is QGIS itself."""
    if executable.name.lower().startswith("python"):
        yield executable
    directories = [directory for prefix in prefixes for directory in (prefix / "bin", prefix)]
    directories += [executable.parent / "bin", executable.parent]
    for directory in directories:
        for name in (f"python{version}", "python3", "python", "python.exe", "python3.exe"):
            yield directory / name
    for name in (f"python{version}", "python3"):
        if path := shutil.which(name):
            yield Path(path)


@cache
def _resolve_interpreter(override: str) -> str:
    if override:
        if _probe_interpreter(override)[2:] != ["True"]:
            raise ThematicaError(
                f"{INTERPRETER_ENV_VAR} is '{override}', which is not a Python with numpy and GDAL."
            )
        return override
    version = [str(number) for number in sys.version_info[:2]]
    prefixes = [Path(prefix) for prefix in (sys.prefix, sys.exec_prefix, sys.base_prefix)]
    for path in dict.fromkeys(
        iter_interpreter_candidates(Path(sys.executable or ""), prefixes, ".".join(version))
    ):
        if path.is_file() and _probe_interpreter(str(path)) == [*version, "True"]:
            return str(path)
    raise ThematicaError(
        "QGIS's Python interpreter was not found; set the environment variable "
        f"{INTERPRETER_ENV_VAR} to its path."
    )


def _probe_interpreter(path: str) -> list[str]:
    try:
        return subprocess.run(
            [path, "-c", _PROBE_SCRIPT], stdin=subprocess.DEVNULL, capture_output=True, text=True,
            errors="replace", timeout=30, env=build_worker_environment(), cwd=Path(__file__).parent,
            creationflags=NO_WINDOW_FLAG, check=False,
        ).stdout.split()[-3:]  # fmt: skip
    except (OSError, subprocess.TimeoutExpired):
        return []
