"""Staging directories for a run in QGIS."""

from __future__ import annotations

from qgis.core import QgsProcessingUtils

from ...core.outputs import staging


class Staging(staging.Staging):
    """Staging whose scratch directory is in Processing's temporary directory."""

    def __init__(self) -> None:
        super().__init__(QgsProcessingUtils.tempFolder())
