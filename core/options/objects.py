"""Options of the algorithms that create and recognize objects."""

from __future__ import annotations

from dataclasses import dataclass

from ..parameters import define_parameter, validate_fields
from .common import RunOptions

# The band name that distinguishes a raster with few segments from a thematic map.
SEGMENT_BAND = "segment"


@dataclass
class SegmentOptions(RunOptions):
    """Options of `segment_imagery`."""

    scale: float = define_parameter(
        "SCALE",
        float,
        "Scale",
        2.0,
        "Higher gives larger segments. Neighbours merge while that adds less than this, squared, "
        "to their pixels' summed squared deviations, in the image's standard deviations and "
        "averaged over the bands.",
        min_value=0,
        max_value=100,
        advanced=False,
    )
    min_size: int = define_parameter(
        "MIN_SIZE",
        int,
        "Smallest segment (pixels)",
        10,
        "A smaller one joins its most similar neighbour.",
        min_value=1,
        max_value=1_000_000,
        advanced=False,
    )


@dataclass
class InterpretOptions:
    """Options of `interpret_objects`."""

    min_score: float = define_parameter(
        "MIN_SCORE",
        float,
        "Least score",
        0.5,
        "A concept fits an object that scores at least this. An object that none fits gets none.",
        min_value=0.01,
        max_value=1,
    )

    def __post_init__(self) -> None:
        validate_fields(self)


@dataclass
class ShapeOptions(RunOptions):
    """Options of `classify_shapes`."""

    mirror: bool = define_parameter(
        "MIRROR", bool, "Mirror images are the same shape", True, "Turn this off to tell S from Z."
    )
    min_score: float = define_parameter(
        "MIN_SCORE",
        float,
        "Least likeness",
        0.0,
        "An object that overlaps its recalled example less than this (intersection over union) "
        "gets no shape. 0 gives every object one.",
        min_value=0,
        max_value=1,
        advanced=False,
    )
