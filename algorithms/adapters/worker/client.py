"""Running a job in a worker process, with QGIS's feedback and the profile's packages."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path
from typing import Any

from qgis.core import QgsApplication, QgsProcessingFeedback

from ....core.jobs import client
from ....core.outputs.staging import Staging
from ..feedback import adapt_feedback, poll_cancellation


def get_private_package_directory() -> Path:
    """Return a directory outside the plugin's own, which QGIS deletes at each upgrade."""
    return Path(QgsApplication.qgisSettingsDirPath()).absolute() / "thematica"


def run_worker_job(
    job: Mapping[str, Any],
    staging: Staging,
    feedback: QgsProcessingFeedback,
    package_directory: Path | None = None,
) -> AbstractContextManager[client.WorkerResult]:
    """Run `job` as `core.jobs.client.run_worker_job` does."""
    return client.run_worker_job(
        job,
        staging,
        adapt_feedback(feedback),
        package_directory=package_directory or get_private_package_directory(),
        check_canceled=partial(poll_cancellation, feedback),
    )
