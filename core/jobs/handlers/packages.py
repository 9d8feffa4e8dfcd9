"""The `packages` job: report which optional packages can be imported, and the encoder's state."""

from __future__ import annotations

from ...feedback import Feedback
from ...operations.inspect_dependencies import (
    inspect_dependencies,
    inspect_encoder,
    install_encoder,
)
from ..job import Job, Result


def handle_job(job: Job, feedback: Feedback) -> Result:
    encoder_name = job.settings.get("ENCODER")
    if job.settings.get("DOWNLOAD"):
        install_encoder(encoder_name, feedback)
    status, encoder = inspect_dependencies(), inspect_encoder(encoder_name)
    packages = {
        name: {"fault": package.error}
        if package.error
        else {"version": package.version, "file": package.path}
        for name, package in status.packages.items()
    }
    return Result(
        {
            "python": status.interpreter,
            "folder": status.directory_name,
            "pip": status.pip_version,
            "held": status.pinned_versions,
            "packages": packages,
            "encoder": {"folder": encoder.directory, "message": encoder.message},
        }
    )
