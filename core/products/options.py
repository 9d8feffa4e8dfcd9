"""Which of a product's bands are read, and how."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from ..errors import ThematicaError, format_list
from ..parameters import (
    define_parameter,
    get_parameter_specs,
    get_params,
    parse_parameters,
    validate_fields,
)


@dataclass
class ProductOptions:
    """The settings of `openproduct` that a product in INPUT also takes, as open options."""

    bands: str | None = define_parameter(
        "BANDS",
        str,
        "Bands",
        None,
        "Names, colours or the sensor's band numbers, such as B04, B08 or red, nir or 2-7. Left "
        "blank, all are read except thermal and panchromatic bands.",
        advanced=False,
    )
    resolution: float | None = define_parameter(
        "RESOLUTION",
        float,
        "Pixel size (metres)",
        None,
        "Finer bands are averaged, and coarser ones repeated. Left blank, it is the finest band's.",
        min_value=0,
        max_value=100_000,
        advanced=False,
    )
    mask_clouds: bool = define_parameter(
        "MASK_CLOUDS",
        bool,
        "Mask cloud and shadow",
        True,
        "Makes nodata of the pixels that the product's own mask flags. Fill is always nodata.",
        advanced=False,
    )

    def __post_init__(self) -> None:
        validate_fields(self)

    @classmethod
    def from_open_options(cls, entries: Sequence[str]) -> ProductOptions:
        """Parse `KEY=VALUE` entries."""
        values = {key.upper(): value for key, _, value in (item.partition("=") for item in entries)}
        if unknown_names := values.keys() - (valid_names := get_parameter_specs(cls).keys()):
            raise ThematicaError(
                f"A product has no option {format_list(sorted(unknown_names))}; its options are "
                f"{format_list(valid_names)}."
            )
        return parse_parameters(cls, values)

    def to_open_options(self) -> list[str]:
        """Invert `from_open_options`."""
        values = get_params(self)
        names = get_parameter_specs(ProductOptions)
        return [f"{name}={values[name]}" for name in names if values[name] is not None]
