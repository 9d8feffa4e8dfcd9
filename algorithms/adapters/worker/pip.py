"""Running pip so that it adds to QGIS's packages and replaces none of them."""

from __future__ import annotations

import json
import re
import subprocess
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from qgis.core import QgsProcessingFeedback

from ....core.errors import ThematicaError
from ....core.runtime.interpreter import build_worker_environment
from ....core.runtime.process import spawn_python
from ..feedback import poll_cancellation

# Building from source needs a compiler, and would start processes that Cancel does not reach.
_INSTALL_ARGUMENTS = [
    *("-m", "pip", "install", "--only-binary=:all:", "--no-user", "--no-input"),
    *("--progress-bar=off", "--root-user-action=ignore", "--disable-pip-version-check"),
]
# The first version with --dry-run and --report.
_MIN_PIP_VERSION = (22, 2)


class PipError(ThematicaError):
    """A failure of pip, whose message is a clause that gives the cause."""


def require_pip(version: str, python: str) -> None:
    """Raise `ThematicaError` unless the pip of interpreter `python` has a usable `version`."""
    if tuple(map(int, re.findall(r"\d+", version)[:2])) < _MIN_PIP_VERSION:
        min_version = ".".join(map(str, _MIN_PIP_VERSION))
        raise ThematicaError(
            f"Installing needs pip {min_version} or newer, and {python} has "
            f"{version or 'none'}; install it (python3-pip on Debian and Ubuntu)."
        )


@dataclass(frozen=True)
class Pip:
    """Runs pip in the worker's interpreter.

    Attributes:
        pinned_versions: The version of each of QGIS's own packages, by name.
        wheel_directory: A directory to use instead of the package index.
    """

    pinned_versions: Mapping[str, str]
    wheel_directory: Path | None
    scratch_directory: Path
    feedback: QgsProcessingFeedback

    def resolve_releases(self, package_names: Sequence[str]) -> list[str]:
        """Return the requirements, as ``name==version``, to install for `package_names`."""
        report = self.scratch_directory / "report.json"
        pins = [f"{name}=={version}" for name, version in self.pinned_versions.items()]
        self._run_pip(
            ["--dry-run", "--report", report, *pins, *package_names],
            lambda package_count: 10 + min(package_count, 20),
        )
        planned = (item["metadata"] for item in json.loads(report.read_bytes())["install"])
        # pip plans a pinned package if QGIS's copy came without its metadata.
        return [
            f"{metadata['name']}=={metadata['version']}"
            for metadata in planned
            if metadata["name"] not in self.pinned_versions
        ]

    def install_releases(self, releases: Sequence[str], directory: Path) -> None:
        """Install exactly `releases` into `directory`."""
        # Without --no-deps, --target would ignore what is installed and fetch a second numpy.
        arguments: list[str | Path] = ["--no-deps", "--target", directory, *releases]
        self._run_pip(
            arguments, lambda package_count: 30 + 50 * min(package_count / len(releases), 1)
        )

    def _run_pip(
        self, arguments: Sequence[str | Path], compute_progress: Callable[[int], float]
    ) -> None:
        index_options = (
            ["--no-index", "--find-links", self.wheel_directory.as_uri()]
            if self.wheel_directory
            else []
        )
        environment = build_worker_environment() | {
            "TMPDIR": str(self.scratch_directory),
            "PYTHONUNBUFFERED": "1",
            "PYTHONIOENCODING": "utf-8",
        }
        output_lines, package_count = [], 0
        with spawn_python(
            [*_INSTALL_ARGUMENTS, *index_options, *arguments],
            partial(poll_cancellation, self.feedback),
            stderr=subprocess.STDOUT, env=environment, cwd=self.scratch_directory,
        ) as (process, lines):  # fmt: skip
            for line in filter(None, (raw.decode(errors="replace").strip() for raw in lines)):
                output_lines.append(line)
                self.feedback.pushConsoleInfo(line)
                package_count += line.startswith(("Collecting", "Processing"))
                self.feedback.setProgress(compute_progress(package_count))
            if process.wait():
                raise PipError(self._describe_failure(output_lines))

    def _describe_failure(self, output_lines: list[str]) -> str:
        if any("Retrying (Retry(total=0" in line for line in output_lines):
            return "the package index cannot be reached; check the connection, or set WHEELS"
        if any("ResolutionImpossible" in line for line in output_lines):
            pins = " and ".join(
                f"{name} {version}" for name, version in self.pinned_versions.items()
            )
            return f"no release suits QGIS's {pins}"
        errors = [
            line.removeprefix("ERROR: ") for line in output_lines if line.startswith("ERROR: ")
        ]
        return f"pip says '{(errors or output_lines or ['nothing'])[-1]}'"
