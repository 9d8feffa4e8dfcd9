"""Runs a command in the project's environment, with this clone as an enabled QGIS plugin.

    python3 scripts/run.py pytest
    python3 scripts/run.py qgis_process help thematica:randomforest
    python3 scripts/run.py --in qgis-3.40 pytest

`--in` names a file of scripts/environments to use instead of environment.yml.
The first run installs the environment in the user's cache directory.
"""

from __future__ import annotations

import contextlib
import hashlib
import os
import signal
import sys
from pathlib import Path
from typing import NoReturn

import environment

ROOT = Path(__file__).resolve().parent.parent
CLONE_CACHE = environment.CACHE / "clones" / hashlib.sha256(bytes(ROOT)).hexdigest()[:12]

# Packages locate their data (PROJ, GDAL, QGIS's Python modules) through these hooks. PROJ's also
# turns on downloads of datum grids, which would make results and times depend on the network.
ACTIVATE = """
network="${PROJ_NETWORK:-OFF}"
for hook in "$CONDA_PREFIX"/etc/conda/activate.d/*.sh; do . "$hook"; done
PROJ_NETWORK="$network" exec "$@"
"""


def create_plugin_directory() -> Path:
    """A directory in which this clone is called `thematica`, the name it is imported by."""
    directory = CLONE_CACHE / "plugins"
    directory.mkdir(parents=True, exist_ok=True)
    with contextlib.suppress(FileExistsError):
        (directory / "thematica").symlink_to(ROOT)
    return directory


def create_profile_directory(name: str) -> Path:
    """QGIS settings with the plugin enabled, apart from the user's own."""
    directory = CLONE_CACHE / "qgis" / name
    settings = directory / "profiles" / "default" / "QGIS" / "QGIS3.ini"
    if not settings.exists():
        settings.parent.mkdir(parents=True, exist_ok=True)
        settings.write_text("[PythonPlugins]\nthematica=true\n")
    return directory


def add_search_path(directory: Path, variable: str) -> str:
    # An empty entry would stand for the working directory.
    return os.pathsep.join(
        filter(None, [str(directory), *os.getenv(variable, "").split(os.pathsep)])
    )


def execute_command(command: list[str], name: str = environment.DEFAULT_NAME) -> NoReturn:
    """Become the command, so that its exit code and signals are the caller's to see."""
    try:
        prefix = environment.prepare_environment(name)
    except KeyboardInterrupt:
        sys.exit("Set-up was interrupted. Run the command again to finish it.")
    plugins = create_plugin_directory()
    os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
    # Containers often set this. Every job would then compile the plugin anew, as no user's does.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    os.environ.update(
        CONDA_PREFIX=str(prefix),
        PATH=add_search_path(prefix / "bin", "PATH"),
        PYTHONPATH=add_search_path(plugins, "PYTHONPATH"),
        PYTHONNOUSERSITE="1",
        QGIS_PLUGINPATH=str(plugins),
        QGIS_CUSTOM_CONFIG_PATH=str(create_profile_directory(name)),
    )
    # Python ignores these two, and the command would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execvp("bash", ["bash", "-c", ACTIVATE, "run.py", *command])


if __name__ == "__main__":
    name, command = environment.DEFAULT_NAME, sys.argv[1:]
    if command[:1] == ["--in"] and command[1:]:
        name, command = command[1], command[2:]
    if name not in environment.SPECIFICATIONS or command[:1] in ([], ["-h"], ["--help"]):
        sys.exit(__doc__)
    execute_command(command, name)
