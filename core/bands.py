"""Band descriptions: what a band's values mean, and how users refer to it."""

from __future__ import annotations

import datetime
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import Field, dataclass, fields, replace
from functools import cache
from typing import Any

from .errors import ThematicaError, format_list
from .legend import get_name_key
from .parsing import parse_integers, split_list
from .sensors import (
    SENSOR_BANDS,
    identify_calibration,
    identify_quality_kind,
    identify_role,
    identify_sensor,
    parse_wavelength,
)

_TOKEN = re.compile(r"(?<![a-z0-9])b(?:and)?_?0*(\d{1,3}a?)(?![a-z0-9])")
_LETTER = re.compile(r"[^\W\d]")
_PLACEHOLDER = re.compile(r"(band|layer|lyr|channel)[ _.]?\d+|gr[ae]y")
_POSITION_LABEL = re.compile(r" band \d+$")
_SENSOR_BY_BAND_NAME = {"b8a": "sentinel2", "sr_b6": "oli", "st_b10": "oli", "st_b6": "tm"}
# The keys of a band's entry in model and transform files are public: JSON key -> field, in order.
_FIELD_BY_JSON_KEY = {
    "label": "label",
    "name": "name",
    "token": "token",
    "recipe": "recipe",
    "pixel_size": "pixel_size",
    "stem": "stem",
    "sensor": "sensor",
    "role": "role",
    "wavelength": "wavelength",
    "units": "units",
    "scale": "scale",
    "offset": "offset",
    "fill": "fill",
    "quality": "quality",
    "date": "date",
}


@dataclass(frozen=True)
class BandInfo:
    """The description of a band. An empty string or None means that a fact is unknown.

    Attributes:
        label: The name shown to users, which may be that of a layer.
        name: The band's own description, normalized by `get_name_key`.
        token: The sensor's band number: `b4` for `..._B04.jp2`.
        recipe: For a band computed from others, what its values depend on beside its name.
        pixel_size: For a band computed from neighbours, the side of a pixel in metres.
        stem: The name of its file, for a band that has a file to itself and no description.
        sensor: A key of `sensors.SENSOR_BANDS`.
        role: A key of `sensors.ROLES`.
        wavelength: The central wavelength in nanometres.
        units: `reflectance` or `kelvin`, which is value × `scale` + `offset`, where the value
            is as QGIS shows it. `counts` have an offset whose size is unknown.
        fill: The stored value that the product uses for nodata.
        quality: The kind of quality band. Such a band is never a feature.
        date: The day of acquisition, as `YYYY-MM-DD`.
    """

    label: str
    name: str = ""
    token: str = ""
    recipe: str = ""
    pixel_size: float | None = None
    stem: str = ""
    sensor: str = ""
    role: str = ""
    wavelength: float | None = None
    units: str = ""
    scale: float = 1.0
    offset: float = 0.0
    fill: float | None = None
    quality: str = ""
    date: str = ""

    @classmethod
    def from_names(
        cls, description: str, stem: str, number: int = 1, band_count: int = 1
    ) -> BandInfo:
        """Describe band `number` of the `band_count` in the file `stem`, from names alone."""
        name, product_name = get_name_key(description), get_name_key(stem)
        file_name = product_name if band_count == 1 else ""
        if name and not _PLACEHOLDER.fullmatch(name):
            info = cls(
                description.strip(), name, parse_band_token(name) or parse_band_token(file_name)
            )
        elif band_count == 1:
            info = cls(stem, token=parse_band_token(file_name), stem=stem)
        else:
            info = cls(f"{stem} band {number}")

        quality = identify_quality_kind(info.name, product_name=product_name)
        if not (quality or info.token) or "_msk_" in f"_{file_name}":
            quality = identify_quality_kind(file_name) or quality
        # Every band of PlanetScope's mask file is a quality band, and the first flags the pixels.
        if band_count > 1 and identify_quality_kind(product_name) == "udm2":
            quality = "udm2" if number == 1 else "auxiliary"
        if quality:
            return replace(info, quality=quality)

        role = identify_role(info.name or file_name, is_file_name=not info.name)
        info = replace(info, role=role, wavelength=parse_wavelength(info.name))
        # Masks, elevation and indices are also named after the product, or stacked with it.
        is_spectral = bool(info.token or info.role)
        if is_spectral or (band_count > 1 and not info.name):
            calibration = identify_calibration(f"{product_name} {info.name}")
            if not is_spectral and calibration.fill == 0:
                calibration = calibration._replace(fill=None)
            if "temperature" not in info.name and "thermal" not in info.name:
                info = replace(info, **calibration._asdict())
        # Earth Engine's toBands() prefixes each description with its scene's identifier.
        sensor = identify_sensor(info.name) or identify_sensor(
            product_name, is_band_file=bool(parse_band_token(file_name))
        )
        return info.assign_sensor(sensor)

    @classmethod
    def from_label(cls, label: str) -> BandInfo:
        """Describe a band without a description, from the label that `from_names` gave it."""
        return cls(label) if _POSITION_LABEL.search(label) else cls.from_names("", label)

    @classmethod
    def from_json(cls, entries: Mapping[str, Any]) -> BandInfo:
        """Invert `to_json`. Raises ValueError for an entry of the wrong type."""
        values: dict[str, Any] = {}
        for key, field in _list_json_fields():
            value = entries.get(key, None if field.name == "label" else field.default)
            if field.type == "str":
                # JSON can hold lone surrogates, which `encode` refuses.
                is_valid = isinstance(value, str) and value.encode() is not None
                is_valid = is_valid and (key != "date" or value == parse_iso_date(value))
            elif value is None:
                is_valid = field.default is None
            else:
                is_valid = type(value) in (int, float) and math.isfinite(value)
                is_valid = is_valid and (value > 0 or field.name in ("offset", "fill"))
            if not is_valid:
                raise ValueError(f"band entry '{key}' has the invalid value {value!r}")
            values[field.name] = value
        return cls(**values)

    def to_json(self) -> dict[str, Any]:
        """Return the fields that differ from their defaults, by JSON key."""
        return {
            key: value
            for key, field in _list_json_fields()
            if (value := getattr(self, field.name)) != field.default
        }

    def assign_sensor(self, sensor: str) -> BandInfo:
        """Return the description with the role and wavelength that `sensor` gives its token."""
        role, wavelength = SENSOR_BANDS.get(sensor, {}).get(self.token, ("", None))
        # A name such as "Band 4 - NIR" overrides the number, which may be a position in a stack.
        if self.recipe or self.quality or (self.role and wavelength and self.role != role):
            return self
        return replace(
            self, sensor=sensor, role=self.role or role, wavelength=self.wavelength or wavelength
        )

    def override_sensor(self, sensor: str) -> BandInfo:
        """Return the description as that of a band of `sensor`, whatever its product's name."""
        if not self.sensor or self.sensor == sensor:
            return self.assign_sensor(sensor)
        role = identify_role(self.name or get_name_key(self.stem), is_file_name=not self.name)
        return replace(self, role=role, wavelength=None).assign_sensor(sensor)

    def rescale_values(self, scale: float, offset: float) -> BandInfo:
        """Return the description of the values × `scale` + `offset`."""
        if self.units not in ("reflectance", "kelvin"):
            return self
        new_scale = self.scale / scale
        # Rounding removes the residue of converting to the description's own units.
        return replace(
            self,
            scale=float(f"{new_scale:.12g}"),
            offset=round(self.offset - offset * new_scale, 12),
        )

    def clear_units(self) -> BandInfo:
        """Return the description with unknown units."""
        return replace(self, units="", scale=1.0, offset=0.0)


@cache
def _list_json_fields() -> list[tuple[str, Field[Any]]]:
    fields_by_name = {field.name: field for field in fields(BandInfo)}
    return [(key, fields_by_name[name]) for key, name in _FIELD_BY_JSON_KEY.items()]


def infer_sensor(bands: Sequence[BandInfo]) -> list[BandInfo]:
    """Return one raster's bands, with the sensor that alone has one of their names."""
    names = {band.name for band in bands} | {band.token for band in bands}
    sensors = {sensor for name, sensor in _SENSOR_BY_BAND_NAME.items() if name in names}
    if len(sensors) != 1:
        return list(bands)
    (sensor,) = sensors
    return [band if band.sensor else band.assign_sensor(sensor) for band in bands]


def parse_iso_date(text: str) -> str:
    """Return the `YYYY-MM-DD` that an ISO 8601 date or timestamp starts with; otherwise ""."""
    try:
        return datetime.date.fromisoformat(text.strip(' "')[:10]).isoformat()
    except ValueError:
        return ""


def parse_band_token(text: str) -> str:
    """Return "b4" for text that holds "B04" or "band4" and no other token; otherwise ""."""
    tokens = set(_TOKEN.findall(text.casefold()))
    return "b" + tokens.pop() if len(tokens) == 1 else ""


def parse_band_indices(
    text: str, bands: Sequence[BandInfo], error_location: str = "BANDS"
) -> list[int]:
    """Return the 0-based indices for a list of 1-based band numbers, ranges, names or tokens."""
    indices = []
    for item in split_list(text):
        is_single_item = _find_named_bands(item, bands) or not _LETTER.search(item)
        for word in [item] if is_single_item else item.split():
            if not _LETTER.search(word):
                indices += [number - 1 for number in parse_integers(word, error_location)]
            elif len(matches := _find_named_bands(word, bands)) == 1:
                indices += matches
            else:
                problem = (
                    f"'{word}' fits several bands" if matches else f"no band is named '{item}'"
                )
                band_list = format_list(
                    (f"{band_number} {band.label}" for band_number, band in enumerate(bands, 1)), 24
                )
                raise ThematicaError(f"{error_location}: {problem}; the bands are {band_list}.")
    if not indices or min(indices) < 0 or max(indices) >= len(bands):
        raise ThematicaError(f"{error_location} must be from 1 to {len(bands)}; it is '{text}'.")
    if len(set(indices)) < len(indices):
        raise ThematicaError(f"{error_location} picks a band twice: '{text}'.")
    return indices


def _find_named_bands(name: str, bands: Sequence[BandInfo]) -> list[int]:
    key = get_name_key(name)
    token = parse_band_token(key) if _TOKEN.fullmatch(key) else None
    by_label = [index for index, band in enumerate(bands) if get_name_key(band.label) == key]
    return by_label or [index for index, band in enumerate(bands) if band.token == token]
