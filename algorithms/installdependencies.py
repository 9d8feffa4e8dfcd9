"""Install optional packages."""

from __future__ import annotations

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from qgis.core import Qgis, QgsProcessingFeedback
from qgis.PyQt.QtCore import QLockFile

from ..core.errors import ThematicaError, format_list
from ..core.jobs.declarations.base import AlgorithmDeclaration, Parameter, PreparedJob, ValueOutput
from ..core.jobs.inputs.reader import Input, InputReader
from ..core.options.common import EncoderOptions
from ..core.runtime.dependencies import InstallOptions
from .adapters.context import ParameterValues, raise_if_canceled
from .adapters.staging import Staging
from .adapters.worker.client import get_private_package_directory, run_worker_job
from .adapters.worker.pip import Pip, PipError, require_pip
from .base import Algorithm

# The values of a job of kind "packages".
PackageStatus = dict[str, Any]


class InstallDependenciesDeclaration(AlgorithmDeclaration):
    """It is not among the engine's declarations, since it installs into a QGIS profile."""

    algorithm_id = "installdependencies"
    title = "Install optional packages"
    group_key = "Set-up"
    help_text = (
        "Downloads scikit-learn (for trees, forests and support vector machines), numba (for "
        "speed) and, if you ask, torch and a pretrained encoder. Packages go into a folder of your "
        "QGIS profile that only Thematica reads, in releases that suit QGIS's numpy, so QGIS and "
        "other plugins are not changed. If installing them fails or you cancel it, everything "
        "stays as it was. No restart is needed."
    )
    keywords = ("dependencies", "pip", "scikit-learn", "sklearn", "numba", "pytorch", "setup")
    option_classes = (InstallOptions, EncoderOptions)

    def create_input_parameters(self) -> Iterator[Parameter]:
        help_text = "For a computer that is offline: .whl files to install instead of downloading."
        yield Parameter(
            "WHEELS", "directory", "Folder of wheels", help_text, is_optional=True, is_advanced=True
        )

    def create_output_parameters(self) -> Iterator[Parameter]:
        yield from ()

    def create_value_outputs(self) -> Iterator[ValueOutput]:
        yield ValueOutput("INSTALLED", "The optional packages that work", str)
        yield ValueOutput("MISSING", "The optional packages that do not", str)
        yield ValueOutput("FOLDER", "The private folder", str)
        yield ValueOutput(
            "ENCODER_FOLDER", "The encoder's folder, or empty if it is not ready", str
        )

    def collect_inputs(self, reader: InputReader) -> dict[str, Input | None]:
        return {}


class InstallDependencies(Algorithm):
    """Runs pip instead of a job."""

    def flags(self) -> Qgis.ProcessingAlgorithmFlags:
        return super().flags() | Qgis.ProcessingAlgorithmFlag.HideFromModeler

    def _run_job(
        self, job: PreparedJob, parameter_values: ParameterValues, feedback: QgsProcessingFeedback
    ) -> dict[str, Any]:
        root, wheels = get_private_package_directory(), _get_wheel_directory(parameter_values)
        encoder_name, is_pretrained = job.settings["ENCODER"], job.settings["PRETRAINED"]
        package_status = _query_package_status(root, feedback, encoder_name)
        feedback.setProgress(10)
        requested_packages = ["scikit-learn", "numba"]
        extras = {"torch": is_pretrained or job.settings["TORCH"], "transformers": is_pretrained}
        # The directory is rebuilt, so it must keep the packages that an earlier run installed.
        for name, is_requested in extras.items():
            if is_requested or (root / package_status["folder"] / name).exists():
                requested_packages.append(name)
        if not job.settings["REPORT_ONLY"] and _get_package_errors(
            package_status, requested_packages
        ):
            require_pip(package_status["pip"], package_status["python"])
            with _lock_install_directory(root) as scratch_directory:
                pip = Pip(package_status["held"], wheels, scratch_directory, feedback)
                _install_packages(requested_packages, package_status, pip, root)
            # It is too late to cancel.
            package_status = _query_package_status(root, QgsProcessingFeedback(), encoder_name)
        if is_pretrained and not job.settings["REPORT_ONLY"]:
            package_status = _query_package_status(root, feedback, encoder_name, download=True)
        if not is_pretrained and _get_package_errors(package_status, ["transformers"]):
            del package_status["packages"]["transformers"]  # The encoder's state reports it.
        feedback.setProgress(100)
        return _report_package_status(package_status, root / package_status["folder"], feedback)


def _get_wheel_directory(parameter_values: ParameterValues) -> Path | None:
    # Windows keeps the quotes of a pasted path.
    if not (text := parameter_values.get_text("WHEELS").strip(' "')):
        return None
    directory = Path(text).expanduser().absolute()
    if not any(directory.glob("*.whl")):
        raise ThematicaError(f"WHEELS must be a folder of .whl files, which '{text}' is not.")
    return directory


def _query_package_status(
    root: Path,
    feedback: QgsProcessingFeedback,
    encoder_name: str | None = None,
    download: bool = False,
) -> PackageStatus:
    """Return the state of the packages and the encoder, after downloading it if `download`."""
    settings = {"ENCODER": encoder_name, "DOWNLOAD": download}
    job = {"kind": "packages", "inputs": {}, "settings": settings, "outputs": {}}
    with Staging() as staging, run_worker_job(job, staging, feedback, root) as result:
        return result.values


def _get_package_errors(package_status: PackageStatus, package_names: list[str]) -> dict[str, str]:
    states = package_status["packages"]
    return {name: states[name]["fault"] for name in package_names if "fault" in states[name]}


@contextmanager
def _lock_install_directory(root: Path) -> Iterator[Path]:
    """Yield an empty directory on the packages' file system, locked against other runs."""
    root.mkdir(parents=True, exist_ok=True)
    lock, directory = QLockFile(str(root / "lock")), root / "new"
    lock.setStaleLockTime(0)  # A slow download is not stale; a dead process's lock still is.
    if not lock.tryLock(0):
        if lock.error() == QLockFile.LockError.LockFailedError:
            raise ThematicaError("Another run is installing packages; wait for it to finish.")
        raise ThematicaError(f"The folder '{root}' cannot be written.")
    try:
        shutil.rmtree(directory, ignore_errors=True)  # Left if QGIS was killed.
        directory.mkdir()
        yield directory
    finally:
        shutil.rmtree(directory, ignore_errors=True)
        lock.unlock()


def _install_packages(
    requested_packages: list[str], initial_status: PackageStatus, pip: Pip, root: Path
) -> None:
    missing, name = (
        _get_package_errors(initial_status, requested_packages),
        initial_status["folder"],
    )
    try:
        _build_package_directory(requested_packages, pip, pip.scratch_directory / name)
    except PipError as error:
        # numba often lags behind numpy, and only adds speed, so it must not block the others.
        if "numba" not in missing or len(missing) == 1:
            raise _build_install_error(missing, error) from None
        try:
            _build_package_directory(
                [package for package in requested_packages if package != "numba"],
                pip,
                pip.scratch_directory / name,
            )
        except PipError as retry_error:
            raise _build_install_error(missing, retry_error) from None
        pip.feedback.pushWarning(f"numba was left out, so some methods are slower: {error}.")
    raise_if_canceled(pip.feedback)
    _replace_directory(root / name, pip.scratch_directory / name, pip.scratch_directory / "old")


def _build_package_directory(package_names: list[str], pip: Pip, directory: Path) -> None:
    """Install into `directory`, and verify that a worker can import the packages from it."""
    shutil.rmtree(directory, ignore_errors=True)
    directory.mkdir()
    if releases := pip.resolve_releases(package_names):
        pip.install_releases(releases, directory)
    pip.feedback.setProgress(90)
    if package_errors := _get_package_errors(
        _query_package_status(directory.parent, pip.feedback), package_names
    ):
        raise PipError(format_list(f"{name} {fault}" for name, fault in package_errors.items()))


def _build_install_error(missing_packages: dict[str, str], cause: PipError) -> ThematicaError:
    return ThematicaError(
        f"Installing {format_list(missing_packages)} failed, and nothing was changed: {cause}."
    )


def _replace_directory(target: Path, replacement: Path, backup: Path) -> None:
    if target.exists():
        target.rename(backup)
    try:
        replacement.rename(target)
    except OSError:
        if backup.exists():
            backup.rename(target)
        raise


def _report_package_status(
    package_status: PackageStatus, directory: Path, feedback: QgsProcessingFeedback
) -> dict[str, str]:
    constraints = format_list(
        f"{name} {version}" for name, version in package_status["held"].items()
    )
    feedback.pushInfo(f"Thematica runs on {package_status['python']}, with {constraints}.")
    installed, missing = [], []
    for name, state in package_status["packages"].items():
        if "fault" in state:
            missing.append(name)
            feedback.pushInfo(f"{name} {state['fault']}.")
        else:
            installed.append(f"{name} {state['version']}")
            feedback.pushInfo(f"{installed[-1]} is in {Path(state['file']).parents[1]}.")
    feedback.pushInfo(package_status["encoder"]["message"])
    return {
        "INSTALLED": format_list(installed),
        "MISSING": format_list(missing),
        "FOLDER": str(directory),
        "ENCODER_FOLDER": package_status["encoder"]["folder"],
    }
