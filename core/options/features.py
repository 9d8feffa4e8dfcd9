"""Options of the algorithms that derive bands: texture, indices and reduce."""

from __future__ import annotations

import re
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from .. import limits
from ..errors import ThematicaError
from ..features.indices import INDICES
from ..kernels.focal import STATISTICS
from ..kernels.glcm import MEASURES
from ..parameters import define_parameter
from .common import MatchOptions, RunOptions


def parse_choices(text: str, choices: Collection[str], error_location: str) -> list[str]:
    """Return the distinct words of `text` in order, each of which must be in `choices`."""
    joined = re.sub(r"\blocal[ -]+", "local_", text.casefold())
    words = list(dict.fromkeys(re.findall(r"[^\s,;\[\]'\"]+", joined)))
    for word in words or [text]:
        if word not in choices:
            raise ThematicaError(f"{error_location}: '{word}' is not one of {', '.join(choices)}.")
    return words


@dataclass
class TextureOptions(RunOptions):
    """Options of `compute_texture`."""

    bands: str | None = define_parameter(
        "BANDS",
        str,
        "Bands",
        None,
        "Numbers, ranges or names, such as 4 or B04, B08. Left blank, every band is measured.",
        advanced=False,
    )
    measures: str = define_parameter(
        "MEASURES",
        str,
        "Measures",
        "contrast, homogeneity, entropy, correlation, local_mean, local_std",
        f"From co-occurrence: {', '.join(MEASURES)}. From the values: {', '.join(STATISTICS)}.",
        advanced=False,
    )
    window_size: int = define_parameter(
        "WINDOW",
        int,
        "Window side (pixels)",
        5,
        "An odd number.",
        min_value=3,
        max_value=51,
        advanced=False,
    )
    level_count: int = define_parameter(
        "LEVELS",
        int,
        "Grey levels",
        32,
        "Each band is divided into this many equal steps before pairs are counted.",
        min_value=2,
        max_value=256,
    )
    value_range: str | None = define_parameter(
        "RANGE",
        str,
        "Values that the grey levels span",
        None,
        "Such as 0 to 4000, or one range a band, separated by semicolons. Left blank, it is each "
        "band's 1st to 99th percentile.",
    )
    direction: str = define_parameter(
        "DIRECTION",
        str,
        "Direction of pairs",
        "all",
        "all averages each measure over the other four. rising and falling are the diagonals, "
        "seen from left to right.",
        options=("all", "horizontal", "vertical", "rising", "falling"),
    )
    distance: int = define_parameter(
        "DISTANCE",
        int,
        "Distance within a pair (pixels)",
        1,
        "Less than the window's side.",
        min_value=1,
        max_value=50,
    )


def _define_band_parameter(name: str, label: str, advanced: bool = False) -> Any:
    help = "A band number or name. Left blank, it is found from the bands' names."
    return define_parameter(name, str, f"{label} band", None, help, advanced=advanced)


@dataclass
class IndexOptions(RunOptions):
    """Options of `compute_indices`."""

    indices: str = define_parameter(
        "INDICES", str, "Indices", "ndvi", f"Any of {', '.join(INDICES)}.", advanced=False
    )
    sensor: str = define_parameter(
        "SENSOR",
        str,
        "Sensor",
        "auto",
        "Says what names such as B4 mean. oli is Landsat 8 and 9; tm is Landsat 4, 5 and 7. auto "
        "goes by product names in the files' names.",
        options=("auto", "sentinel2", "oli", "tm"),
        advanced=False,
    )
    blue: str | None = _define_band_parameter("BLUE", "Blue")
    green: str | None = _define_band_parameter("GREEN", "Green")
    red: str | None = _define_band_parameter("RED", "Red")
    red_edge: str | None = _define_band_parameter("RED_EDGE", "Red edge (705 nm)", advanced=True)
    nir: str | None = _define_band_parameter("NIR", "Near infrared")
    swir1: str | None = _define_band_parameter("SWIR1", "Short-wave infrared (1.6 µm)")
    swir2: str | None = _define_band_parameter(
        "SWIR2", "Short-wave infrared (2.2 µm)", advanced=True
    )
    scale: float | None = define_parameter(
        "SCALE",
        float,
        "Scale to reflectance",
        None,
        "Reflectance is value × SCALE + OFFSET, after any scale that the file declares. "
        "Sentinel-2's is 0.0001.",
        min_value=1e-9,
        max_value=1e9,
    )
    offset: float | None = define_parameter(
        "OFFSET",
        float,
        "Offset to reflectance",
        None,
        "Sentinel-2's is -0.1 from processing baseline 04.00, unless the supplier removed it.",
        min_value=-1e9,
        max_value=1e9,
    )


@dataclass
class ReduceOptions(RunOptions, MatchOptions):
    """Options of `reduce_bands`."""

    method: str = define_parameter(
        "METHOD",
        str,
        "Method",
        "pca",
        "pca orders components by variance. mnf orders them by signal to noise, which suits "
        "hyperspectral images.",
        options=("pca", "mnf"),
        advanced=False,
    )
    component_count: int | None = define_parameter(
        "COMPONENTS",
        int,
        "Components",
        None,
        "How many to write. Left blank, it is one a band, up to 30, or as many as a saved "
        "transform wrote.",
        min_value=1,
        max_value=limits.MAX_BANDS,
        advanced=False,
    )
    variance_fraction: float | None = define_parameter(
        "VARIANCE",
        float,
        "Share of variance to keep",
        None,
        "Instead of a number of components: the fewest that hold this share, such as 0.99.",
        min_value=0,
        max_value=1,
    )
    scaling: str = define_parameter(
        "SCALING",
        str,
        "Band scaling",
        "auto",
        "For pca. standard gives each band a variance of 1; none keeps its units. auto keeps them "
        "unless they plainly differ.",
        options=("auto", "none", "standard"),
    )
