"""Options of expert rules."""

from __future__ import annotations

from dataclasses import dataclass

from ..parameters import define_parameter, get_parameter_specs
from .common import RunOptions
from .features import IndexOptions

_SENSOR_PARAMETER = get_parameter_specs(IndexOptions)["SENSOR"]


@dataclass
class RuleOptions(RunOptions):
    """How rules read the bands of the imagery."""

    scale: float | None = define_parameter(
        "SCALE",
        float,
        "Scale to reflectance",
        None,
        "Rules see value × SCALE + OFFSET in every band of the imagery, after any scale that the "
        "file declares. Sentinel-2's is 0.0001. Other layers are left as they are.",
        min_value=1e-9,
        max_value=1e9,
        advanced=False,
    )
    offset: float | None = define_parameter(
        "OFFSET",
        float,
        "Offset to reflectance",
        None,
        get_parameter_specs(IndexOptions)["OFFSET"].help,
        min_value=-1e9,
        max_value=1e9,
        advanced=False,
    )
    sensor: str = define_parameter(
        "SENSOR",
        str,
        _SENSOR_PARAMETER.label,
        "auto",
        _SENSOR_PARAMETER.help,
        options=_SENSOR_PARAMETER.options,
    )
    allow_mismatch: bool = define_parameter(
        "ALLOW_MISMATCH",
        bool,
        "Go ahead if a threshold seems to be in other units than its band",
        False,
        "A threshold such as 5% on counts in the thousands gives a wrong map, so it is refused "
        "unless this is set.",
    )
