"""Options of the training audit."""

from __future__ import annotations

from dataclasses import dataclass

from ..parameters import define_parameter
from .common import MatchOptions, RunOptions, SamplingOptions


@dataclass
class AuditOptions(RunOptions, MatchOptions, SamplingOptions):
    """Options of `audit_training`."""

    scatter_bands: str | None = define_parameter(
        "SCATTER_BANDS",
        str,
        "Bands of the scatter plot",
        None,
        "Two band numbers or names, such as 3,4. Left blank, the two that best separate the "
        "classes are plotted.",
    )
    points_per_cluster: int = define_parameter(
        "PLACES",
        int,
        "Points for each unfamiliar kind of surface",
        5,
        "How many places to suggest for each group of pixels that is unlike every class.",
        min_value=1,
        max_value=100,
    )
