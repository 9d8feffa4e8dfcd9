"""Options of the clustering algorithms, other than a method's own parameters."""

from __future__ import annotations

from dataclasses import dataclass

from .. import limits
from ..parameters import define_parameter
from .common import RunOptions, SamplingOptions, define_fold_count_parameter


@dataclass
class ClusterOptions(RunOptions, SamplingOptions):
    """Options for fitting a clusterer to a sample of pixels and mapping with it."""

    sample_size: int = define_parameter(
        "SAMPLE_SIZE",
        int,
        "Pixels to learn from",
        50_000,
        "They are spread evenly over the imagery, or over MASK. Every pixel is then mapped.",
        min_value=1000,
        max_value=limits.MAX_SAMPLES,
    )
    scaling: str = define_parameter(
        "SCALING",
        str,
        "Band scaling",
        "auto",
        "standard gives every band the same standard deviation; none keeps its units. auto keeps "
        "them unless they plainly differ.",
        options=("auto", "none", "standard"),
    )
    reject_threshold: float = define_parameter(
        "REJECT",
        float,
        "Least confidence",
        0.0,
        "A pixel is left unclassified if its cluster's probability or membership is under this. "
        "0 keeps all.",
        min_value=0,
        max_value=1,
    )


@dataclass
class LabelOptions(RunOptions):
    """Options of `label_clusters`."""

    min_purity: float = define_parameter(
        "MIN_PURITY",
        float,
        "Least purity",
        0.7,
        "A cluster is reported as mixed if its commonest class has under this share of its votes.",
        min_value=0,
        max_value=1,
    )
    mixed_policy: str = define_parameter(
        "MIXED",
        str,
        "Mixed clusters become",
        "majority",
        "majority gives them their commonest class; unclassified leaves them without one.",
        options=("majority", "unclassified"),
    )
    vote_weighting: str = define_parameter(
        "VOTES",
        str,
        "Equal votes for",
        "pixels",
        "pixels counts every training pixel alike. classes gives each class the same total, so "
        "that one with small training areas can still win clusters.",
        options=("pixels", "classes"),
    )
    fold_count: int = define_fold_count_parameter()
