"""Checks in other environments, which are too slow to set up for CI.

    python3 scripts/compatibility.py qgis-3.40 [PYTEST ARGUMENTS]
    python3 scripts/compatibility.py debian [PYTEST ARGUMENTS]
    python3 scripts/compatibility.py python-3.10 [PYTEST ARGUMENTS]
    python3 scripts/compatibility.py bare [PYTEST ARGUMENTS]
    python3 scripts/compatibility.py models

docs/development/contributing.md says what each does.
"""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile

from environment import DEFAULT_NAME
from run import ROOT, create_plugin_directory

_DEBIAN = "/usr/bin/python3"
_DEBIAN_MODULES = "osgeo, scipy, sklearn, skimage, pytest, hypothesis"
_DEBIAN_PACKAGES = "python3-{gdal,scipy,sklearn,skimage,pytest,hypothesis}"
_ENGINE_ONLY = ["-p", "thematica.test.environments.absent", "-o", "testpaths=test/core"]
_PYTEST = {
    "qgis-3.40": [],
    "debian": _ENGINE_ONLY,
    "python-3.10": _ENGINE_ONLY,
    "bare": ["test/environments/bare.py"],
}


def run_python(name: str, *arguments: str) -> int:
    """Run the named environment's Python, and return its exit code."""
    if name != "debian":
        command = [sys.executable, "scripts/run.py", "--in", name, "python", *arguments]
        return subprocess.run(command, cwd=ROOT).returncode
    variables = os.environ | {"PYTHONPATH": str(create_plugin_directory()), "PYTHONNOUSERSITE": "1"}
    if subprocess.run([_DEBIAN, "-c", f"import {_DEBIAN_MODULES}"], env=variables).returncode:
        sys.exit(f"Debian's packages are needed: sudo apt install {_DEBIAN_PACKAGES}")
    return subprocess.run([_DEBIAN, *arguments], cwd=ROOT, env=variables).returncode


def check_model_exchange() -> int:
    with tempfile.TemporaryDirectory() as directory:
        return any(
            run_python(name, "-m", "thematica.test.environments.exchange", step, name, directory)
            for step in ("save", "check")
            for name in (DEFAULT_NAME, "qgis-3.40", "debian")
        )


if __name__ == "__main__":
    check, *rest = sys.argv[1:] or [""]
    if check in _PYTEST:
        sys.exit(run_python(check, "-m", "pytest", *_PYTEST[check], *rest))
    sys.exit(check_model_exchange() if check == "models" else __doc__)
