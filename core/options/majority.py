"""Options of the majority filter."""

from __future__ import annotations

from dataclasses import dataclass

from ..errors import ThematicaError
from ..parameters import define_parameter
from .common import RunOptions


@dataclass
class MajorityOptions(RunOptions):
    """Options of `filter_map`."""

    window_size: int = define_parameter(
        "WINDOW",
        int,
        "Window size (pixels)",
        3,
        "Each pixel takes the commonest class in a window this wide, which must be odd. 1 skips "
        "this step, to apply only the minimum mapping unit.",
        min_value=1,
        max_value=51,
        advanced=False,
    )
    min_size: float = define_parameter(
        "MIN_SIZE",
        float,
        "Minimum mapping unit",
        0.0,
        "After the window, each patch smaller than this merges into a neighbour. 0 skips it.",
        min_value=0,
        max_value=1e9,
        advanced=False,
    )
    units: str = define_parameter(
        "UNITS",
        str,
        "Minimum mapping unit is in",
        "pixels",
        "hectares are areas on the ground, whatever the map's coordinate system.",
        options=("pixels", "hectares"),
        advanced=False,
    )
    window_shape: str = define_parameter(
        "SHAPE",
        str,
        "Window shape",
        "square",
        "A circle of size 3 is a pixel and the four that share its sides.",
        options=("square", "circle"),
    )
    diagonal: bool = define_parameter(
        "DIAGONAL",
        bool,
        "Pixels that touch at a corner are one patch",
        False,
        "This keeps thin diagonal features, but Polygonize may cut them into parts under the unit.",
    )
    unclassified: str = define_parameter(
        "UNCLASSIFIED",
        str,
        "Unclassified pixels",
        "keep",
        "For a class named Unclassified. keep leaves it as it is, like nodata. fill lets classes "
        "replace it, but never the reverse. class treats it as any other class.",
        options=("keep", "fill", "class"),
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.window_size % 2 == 0:
            raise ThematicaError(
                f"WINDOW must be odd, to have a centre: {self.window_size - 1} or "
                f"{self.window_size + 1}, not {self.window_size}."
            )
        if self.window_size == 1 and not self.min_size:
            raise ThematicaError("This run would change nothing; raise WINDOW or set MIN_SIZE.")
