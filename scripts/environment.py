"""Keeps conda environments in step with their files. Needs only the standard library."""

from __future__ import annotations

import fcntl
import importlib.util
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

SCRIPTS = Path(__file__).resolve().parent
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").resolve() / "thematica"
DEFAULT_NAME = "env"
SPECIFICATIONS = {DEFAULT_NAME: SCRIPTS.parent / "environment.yml"} | {
    file.stem: file for file in (SCRIPTS / "environments").glob("*.yml")
}


def prepare_environment(name: str = DEFAULT_NAME) -> Path:
    """Create or update the environment where needed, and return its directory."""
    prefix, specification = CACHE / name, SPECIFICATIONS[name].read_bytes()
    target: list[str | Path] = ["--prefix", prefix, "--file", SPECIFICATIONS[name]]
    # The specification that was last installed in full. Absent until the first install has
    # finished, and empty during an update.
    stamp = prefix / ".environment.yml"
    CACHE.mkdir(parents=True, exist_ok=True)
    with (CACHE / f"{name}.lock").open("w") as mutex:
        fcntl.flock(mutex, fcntl.LOCK_EX)  # A second caller waits for the first one's install.
        if not stamp.exists():
            installer = _find_installer()
            if prefix.exists():
                shutil.rmtree(prefix)
            title = f"Installing QGIS and the libraries in {prefix}"
            _run_step(title, installer, "env", "create", *target)
            stamp.write_bytes(specification)
        elif stamp.read_bytes() != specification:
            installer = _find_installer()
            stamp.write_bytes(b"")
            _run_step(f"Updating {prefix}", installer, "env", "update", *target)
            stamp.write_bytes(specification)
    return prefix


def _find_installer() -> str | Path:
    for name in ("micromamba", "mamba", "conda"):
        if installer_path := shutil.which(name):
            return installer_path
    micromamba = CACHE / "micromamba"
    if not micromamba.exists():
        _fetch_micromamba(micromamba)
    return micromamba


def _fetch_micromamba(destination: Path) -> None:
    if importlib.util.find_spec("pip") is None:
        sys.exit(
            f"Set-up needs micromamba, mamba or conda, or else pip for {sys.executable}. "
            "On Debian and Ubuntu: sudo apt install python3-pip"
        )
    # --target needs no venv module, and is allowed where the system's Python is protected.
    with tempfile.TemporaryDirectory(dir=CACHE) as directory:
        library, prefix = Path(directory, "library"), Path(directory, "prefix")
        pip = [sys.executable, "-m", "pip", "install", "--quiet", "--target"]
        _run_step("Fetching py-rattler", *pip, library, "py-rattler>=0.30,<0.31")
        script = SCRIPTS / "fetch_micromamba.py"
        _run_step("Fetching micromamba", sys.executable, script, prefix, PYTHONPATH=str(library))
        shutil.move(prefix / "bin" / "micromamba", destination)


def _run_step(title: str, *command: str | Path, **variables: str) -> None:
    """Run a command with its output on stderr, since stdout belongs to the user's command."""
    print(f"{title}...", file=sys.stderr, flush=True)
    variables |= {"CONDA_ALWAYS_YES": "true", "MAMBA_ALWAYS_YES": "true"}
    done = subprocess.run(
        command, env=os.environ | variables, stdin=subprocess.DEVNULL, stdout=sys.stderr
    )
    if done.returncode:
        sys.exit(f"{title} failed, for the reason above. Run the command again to retry.")
