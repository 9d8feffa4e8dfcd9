"""What a product's declaration returns."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from ..bands import BandInfo, parse_band_token


class Member(NamedTuple):
    """A file of a product: its `name` for messages, and its GDAL `path`, or "" if it is missing."""

    name: str
    path: str


@dataclass(frozen=True)
class ProductBand:
    """Band `number` of `file`. Its stored value × `scale` + `offset` is in `info.units`.

    Attributes:
        fill: The stored value that is nodata.
        saturation: The stored value of a saturated pixel, which is nodata too.
        is_default: False for a thermal or panchromatic band, which is read only on request.
        coarser_files: The supplier's own resampled copies of `file`, by pixel size.
    """

    info: BandInfo
    file: Member
    scale: float = 1.0
    offset: float = 0.0
    fill: float | None = None
    saturation: int | None = None
    number: int = 1
    is_default: bool = True
    coarser_files: Mapping[float, Member] = field(default_factory=dict)


@dataclass(frozen=True)
class CloudMask:
    """Band `number` of `file`, or GML polygons, whose values mean what `CODINGS[coding]` says.

    A mask that `is_optional` is not part of every download, so its absence is only a warning.
    """

    file: Member
    coding: str
    number: int = 1
    is_optional: bool = False


@dataclass(frozen=True)
class Product:
    """One acquisition.

    Attributes:
        name: The supplier's identifier, which does not change when a directory is renamed.
        kind: The mission and processing level, for the log.
        date: The day of acquisition as `YYYY-MM-DD`, or "" for an annual product.
        path: The file from which `read_product` describes it.
        paths: Every file that its declaration found.
    """

    name: str
    kind: str
    date: str
    bands: Sequence[ProductBand]
    masks: Sequence[CloudMask] = ()
    path: str = ""
    paths: Sequence[str] = ()


def describe_band(
    label: str, sensor: str = "", *, wavelength: float | None = None, role: str = ""
) -> BandInfo:
    """Return the description of a reflectance band. `sensor` supplies what is not given."""
    info = BandInfo(label, label.casefold(), parse_band_token(label), units="reflectance")
    return replace(info, wavelength=wavelength, role=role).assign_sensor(sensor)
