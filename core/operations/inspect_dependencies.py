"""Find out which optional packages this interpreter can import, and install the encoder."""

from __future__ import annotations

import platform
import sys
from dataclasses import dataclass
from importlib import import_module, metadata
from importlib.util import find_spec

import numpy
import scipy

from ..errors import ThematicaError
from ..features.pretrained.files import download_encoder, locate_encoder
from ..feedback import Feedback
from ..runtime.dependencies import OPTIONAL_PACKAGES, get_package_directory_name


@dataclass(frozen=True)
class PackageStatus:
    """A package's version and file, or else `error`: a phrase such as "is not installed"."""

    version: str = ""
    path: str = ""
    error: str | None = None


@dataclass(frozen=True)
class DependencyStatus:
    """The running interpreter and its packages.

    Attributes:
        interpreter: The Python version and executable, as text.
        directory_name: The name of the private package directory for this interpreter.
        pip_version: Empty if pip is not installed.
        pinned_versions: The versions of the packages that an installation must not replace.
        packages: The status of each optional package, by distribution name.
    """

    interpreter: str
    directory_name: str
    pip_version: str
    pinned_versions: dict[str, str]
    packages: dict[str, PackageStatus]


@dataclass(frozen=True)
class EncoderStatus:
    """A sentence on an encoder's state, and its directory, which is empty unless it is ready."""

    message: str
    directory: str = ""


def inspect_encoder(name: str | None) -> EncoderStatus:
    """Return the state of encoder `name`, without a download."""
    try:
        files = locate_encoder(name)
    except ThematicaError as error:
        return EncoderStatus(str(error))
    except ImportError as error:
        return EncoderStatus(f"The model hub's client cannot be loaded ({error}).")
    message = f"The encoder '{files.identity.name}' is ready in {files.directory}."
    return EncoderStatus(message, str(files.directory))


def install_encoder(name: str | None, feedback: Feedback) -> None:
    """Download encoder `name` if it is missing, and verify that it runs."""
    files = download_encoder(name, feedback)
    from ..features.pretrained.network import load_encoder

    load_encoder(files, "cpu", "auto")


def inspect_dependencies() -> DependencyStatus:
    """Import each optional package into this process, and return the outcomes."""
    return DependencyStatus(
        interpreter=f"Python {platform.python_version()} at {sys.executable}",
        directory_name=get_package_directory_name(),
        pip_version=next((pip.version for pip in metadata.distributions(name="pip")), ""),
        pinned_versions={"numpy": numpy.__version__, "scipy": scipy.__version__},
        packages={name: _probe_package(module) for module, name in OPTIONAL_PACKAGES.items()},
    )


def _probe_package(module_name: str) -> PackageStatus:
    if find_spec(module_name) is None:
        return PackageStatus(error="is not installed")
    try:
        module = import_module(module_name)
    except Exception as error:  # A build for another numpy version fails in many ways.
        return PackageStatus(error=f"cannot be loaded ({' '.join(str(error).split())})")
    return PackageStatus(str(module.__version__), str(module.__file__))
