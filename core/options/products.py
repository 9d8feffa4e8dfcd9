"""Options for reading satellite products."""

from __future__ import annotations

from dataclasses import dataclass

from ..parameters import define_parameter
from ..products.options import ProductOptions
from .common import RunOptions


@dataclass
class OpenProductOptions(RunOptions, ProductOptions):
    """Options of `convert_product`."""

    scene: str | None = define_parameter(
        "SCENE",
        str,
        "Scene",
        None,
        "Where PRODUCT holds several products, the date (2023-06-01) or a part of the name of one.",
    )
    compress: bool = define_parameter(
        "COMPRESS",
        bool,
        "Compress the output",
        False,
        "Makes a smaller GeoTIFF, which is several times slower to write, and slower to read.",
    )
