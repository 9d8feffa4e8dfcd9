"""Options of the algorithms that assess finished maps."""

from __future__ import annotations

from dataclasses import dataclass

from .. import limits
from ..parameters import define_parameter
from .common import RunOptions, SamplingOptions


@dataclass
class MapPairOptions(RunOptions):
    """Options for overlaying two thematic maps."""

    match_classes: str = define_parameter(
        "MATCH_CLASSES",
        str,
        "Match the two rasters' classes by",
        "auto",
        "auto goes by name if both rasters name their classes, and otherwise by code. It never "
        "goes by codes that were numbered from class names.",
        options=("auto", "name", "code"),
    )


@dataclass
class AssessOptions(MapPairOptions):
    """Options of `assess_accuracy`."""

    design: str = define_parameter(
        "DESIGN",
        str,
        "Sampling design",
        "auto",
        "auto uses the strata that Design a sample stored in the points, or those of STRATA, and "
        "otherwise only counts. simple: points drawn at random over the map. stratified: drawn at "
        "random within each of the map's classes. none: only count, and estimate no areas.",
        options=("auto", "simple", "stratified", "none"),
        advanced=False,
    )


@dataclass
class DesignOptions(RunOptions, SamplingOptions):
    """Options of `design_sample`."""

    design: str = define_parameter(
        "DESIGN",
        str,
        "Sampling design",
        "stratified",
        "stratified draws within each of the map's classes, so that rare ones get enough points. "
        "simple draws over the whole map.",
        options=("stratified", "simple"),
        advanced=False,
    )
    standard_error: float = define_parameter(
        "STANDARD_ERROR",
        float,
        "Target standard error of the overall accuracy",
        0.01,
        "0.01 gives a 95% interval of about 2 percentage points either way. Halving it takes four "
        "times the points.",
        min_value=0.0001,
        max_value=0.25,
        advanced=False,
    )
    expected_accuracy: str = define_parameter(
        "EXPECTED_ACCURACY",
        str,
        "Expected user's accuracy",
        "0.8",
        "A guess, for the sample size: one for all classes, one each in order of code, or pairs "
        "such as forest=0.9; water=0.95.",
        advanced=False,
    )
    sample_size: int | None = define_parameter(
        "SAMPLE_SIZE",
        int,
        "Number of points",
        None,
        "Left unset, it follows from the target standard error.",
        min_value=2,
        max_value=limits.MAX_SAMPLES,
        advanced=False,
    )
    allocation: str = define_parameter(
        "ALLOCATION",
        str,
        "Allocation to classes",
        "minimum",
        "minimum shares the points by area, but gives each class at least MIN_PER_CLASS. "
        "proportional suits overall accuracy and areas, and equal suits user's accuracies.",
        options=("minimum", "proportional", "equal"),
        advanced=False,
    )
    min_per_class: int = define_parameter(
        "MIN_PER_CLASS",
        int,
        "Fewest points in a class",
        50,
        "For the allocation minimum. A class with fewer pixels gets them all.",
        min_value=2,
        max_value=limits.MAX_SAMPLES,
    )
