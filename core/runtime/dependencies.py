"""The optional packages, and the private directory that they are installed in."""

from __future__ import annotations

import platform
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.util import find_spec

import numpy as np

from ..errors import ThematicaError
from ..parameters import define_parameter

# The distribution name of each module.
OPTIONAL_PACKAGES = {
    "sklearn": "scikit-learn",
    "numba": "numba",
    "torch": "torch",
    "transformers": "transformers",
}


@dataclass(frozen=True)
class InstallOptions:
    """The settings of `installdependencies`."""

    torch: bool = define_parameter(
        "TORCH",
        bool,
        "Also install torch",
        False,
        "For the multilayer perceptron, the convolutional network and GPUs. It takes about 1 GB, "
        "or 6 GB on Linux, where it brings CUDA.",
        advanced=False,
    )
    pretrained: bool = define_parameter(
        "PRETRAINED",
        bool,
        "Also install the pretrained encoder",
        False,
        "For pretrained features. It installs torch and transformers, and downloads ENCODER from "
        "Hugging Face (88 MB for the default). Nothing else ever downloads a model.",
        advanced=False,
    )
    report_only: bool = define_parameter(
        "REPORT_ONLY",
        bool,
        "Only report",
        False,
        "List what is installed, and change nothing.",
        advanced=False,
    )


def get_package_directory_name() -> str:
    """Return a name for this Python, numpy and CPU, since QGIS versions share a profile."""
    numpy_version = ".".join(np.__version__.split(".")[:2])
    python_version = f"{sys.version_info.major}.{sys.version_info.minor}"
    return f"py{python_version}-np{numpy_version}-{platform.machine()}"


def format_install_hint(module: str) -> str:
    """Return how to install `module`, as the end of a sentence."""
    if module not in OPTIONAL_PACKAGES:
        return "install it for the Python that QGIS uses"
    hint = "run Thematica's 'Install optional packages' (thematica:installdependencies)"
    return hint + {"torch": " with TORCH on", "transformers": " with PRETRAINED on"}.get(module, "")


def is_installed(module: str) -> bool:
    """Return whether `module` can be found, without importing it."""
    return find_spec(module) is not None


def require_packages(modules: Sequence[str], method_title: str, purpose: str) -> None:
    """Raise `ThematicaError` with an installation hint if one of `modules` is missing."""
    for module in modules:
        if not is_installed(module):
            package = OPTIONAL_PACKAGES.get(module, module)
            raise ThematicaError(
                f"{method_title} needs the Python package {package} to {purpose}; "
                f"{format_install_hint(module)}."
            )
