"""Reading band descriptions from a dataset's metadata and names, and writing them back."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import PurePath

from osgeo import gdal

from ..bands import BandInfo, infer_sensor, parse_band_token
from ..errors import ThematicaError
from ..sensors import SENSOR_BANDS, identify_sensor, parse_role, parse_wavelength
from .band_dates import DATE_KEYS, read_band_dates

# The `BandInfo`, as JSON, of a band that Thematica wrote.
_BAND_INFO_KEY = "THEMATICA_BAND"
# Legacy keys, written by the first release. `_LABEL_ONLY_KEY` marks a description that only repeats
# a file name.
_LABEL_ONLY_KEY, _RECIPE_KEY = "THEMATICA_LABEL_ONLY", "THEMATICA_RECIPE"
_FIRST_OFFSET_BASELINE = 4.0


def read_band_infos(
    dataset: gdal.Dataset, band_numbers: Sequence[int], *, layer_name: str, stem: str
) -> list[BandInfo]:
    """Describe the bands with these 1-based numbers, which are all of the raster's features.

    `stem` is the name of the file or sublayer. `layer_name` only labels unnamed bands.
    """
    path = dataset.GetDescription()
    stem = stem or (PurePath(path).stem if gdal.VSIStatL(path) else layer_name)
    product_metadata = _read_product_metadata(dataset, stem)
    bands = [dataset.GetRasterBand(number) for number in band_numbers]
    # Red, green and blue are only display colours, unless the file also has an infrared band.
    color_roles = [
        parse_role(gdal.GetColorInterpretationName(band.GetColorInterpretation())) or ""
        for band in bands
    ]
    if "nir" not in color_roles:
        color_roles = [""] * len(bands)

    dates = read_band_dates(bands, product_metadata, stem)
    infos, written_indices = [], set()
    for index, (number, band) in enumerate(zip(band_numbers, bands, strict=True)):
        metadata, description = band.GetMetadata(), band.GetDescription()
        # This is what a GeoPackage calls any band that was given no name.
        if (dataset.GetDriver().ShortName, description) == ("GPKG", "Height"):
            description = ""
        info = BandInfo.from_names(description, stem, number, len(bands))
        if not info.name:
            info = replace(info, label=layer_name + info.label.removeprefix(stem))
        if _BAND_INFO_KEY in metadata:
            info = _parse_band_info(metadata[_BAND_INFO_KEY], description, info)
            written_indices.add(index)
        elif _RECIPE_KEY in metadata:
            # The texture of B4 is not B4, so that token must not match it.
            info = BandInfo(info.label, info.name, recipe=metadata[_RECIPE_KEY])
        elif metadata.get(_LABEL_ONLY_KEY):
            info = BandInfo.from_label(info.label)
        elif not info.quality:
            info = _apply_metadata(info, band, product_metadata | metadata)
            # GDAL labels three Sentinel-2 bands as red edge, and three as near infrared.
            if not info.role and info.token not in SENSOR_BANDS.get(info.sensor, ()):
                info = replace(info, role=color_roles[index])
        infos.append(replace(info, date=info.date or dates[index]))

    infos = infer_sensor(infos)
    return [
        info if index in written_indices else _apply_declared_scale(info, band)
        for index, (info, band) in enumerate(zip(infos, bands, strict=True))
    ]


def write_band_info(band: gdal.Band, info: BandInfo) -> None:
    """Store `info` so that `read_band_infos` returns it. The band's nodata replaces its fill."""
    band.SetDescription(info.label)
    entries = replace(info, fill=None).to_json()
    # With any band metadata, GDAL overwrites a GeoPackage's sidecar, and a map loses its legend.
    if entries.keys() != {"label", "name"} or band.GetDataset().RasterCount > 1:
        band.SetMetadataItem(_BAND_INFO_KEY, json.dumps(entries))
    if info.wavelength:
        # Other programs read GDAL's standard wavelength item.
        band.SetMetadataItem("CENTRAL_WAVELENGTH_UM", f"{info.wavelength / 1000:g}", "IMAGERY")
    if info.date:
        band.SetMetadataItem(DATE_KEYS[0], info.date)


def _parse_band_info(text: str, description: str, named_info: BandInfo) -> BandInfo:
    """Return a stored description, with the names of `named_info` if the band has been renamed."""
    try:
        info = BandInfo.from_json(dict(json.loads(text)))
    except (ValueError, TypeError) as error:
        raise ThematicaError(
            f"The {_BAND_INFO_KEY} metadata of '{named_info.label}' is damaged ({error}); "
            "remove it."
        ) from None
    if description and description != info.label:
        token = "" if info.recipe else named_info.token or info.token
        return replace(info, label=named_info.label, name=named_info.name, token=token, stem="")
    return info


def _read_product_metadata(dataset: gdal.Dataset, stem: str) -> dict[str, str]:
    """Return the dataset's metadata, merged with that of the product that contains it."""
    metadata = dict(dataset.GetMetadata())
    if dataset.GetDriver().ShortName == "ENVI":
        metadata |= dataset.GetMetadata("ENVI")
    if re.match(r"l[cotem](0\d_l1|\d{14})", stem.casefold()):
        # GDAL reads the MTL file beside a Level-1 band into this domain, as GROUP.GROUP.KEY.
        entries = dataset.GetMetadata("IMD").items()
        metadata |= {key.rpartition(".")[2]: value for key, value in entries}
    match = re.match(r"(.+)[/\\]GRANULE[/\\]", dataset.GetDescription())
    # Users also save masks and elevation beside the band files.
    if match and (parse_band_token(stem) or dataset.RasterCount > 1):
        metadata |= _read_safe_metadata(match[1])
    return metadata


def _read_safe_metadata(directory: str) -> dict[str, str]:
    """Return a Sentinel-2 product's calibration, under the names that GDAL's driver gives it."""
    for name in ("MTD_MSIL2A.xml", "MTD_MSIL1C.xml"):
        if file_stat := gdal.VSIStatL(f"{directory}/{name}"):
            file = gdal.VSIFOpenL(f"{directory}/{name}", "rb")
            text = bytes(gdal.VSIFReadL(1, file_stat.size, file) or b"").decode(errors="replace")
            gdal.VSIFCloseL(file)
            metadata = {}
            pattern = (
                r"<(\w+_ADD_OFFSET|\w*QUANTIFICATION_VALUE|PROCESSING_BASELINE"
                r"|PRODUCT_URI|PRODUCT_START_TIME)"
            )
            tokens = list(SENSOR_BANDS["sentinel2"])
            for key, band_id, value in re.findall(
                rf'{pattern}(?: band_id="(\d|1[0-2])")?[^>]*>([^<]+)<', text
            ):
                metadata[f"{key}_{tokens[int(band_id)]}" if band_id else key] = value
            return metadata
    return {}


def _apply_metadata(info: BandInfo, band: gdal.Band, metadata: Mapping[str, str]) -> BandInfo:
    """Return `info` with what the metadata declares, which overrides what names imply."""

    def get_number(*keys: str) -> float | None:
        numbers = (_parse_number(metadata.get(key, "")) for key in keys)
        return next((number for number in numbers if number is not None), None)

    if wavelength := _read_wavelength(band, metadata):
        info = replace(info, wavelength=wavelength)
    if (fill := get_number("SPECIAL_VALUE_NODATA", "_FillValue")) is not None:
        info = replace(info, fill=fill)
    elif band.DataType not in (gdal.GDT_UInt16, gdal.GDT_Int16) and not (
        band.DataType == gdal.GDT_Byte and info.units == "counts" and info.sensor != "oli"
    ):
        # A converted copy of a product has other values.
        info = replace(info, fill=None)
    product_name = metadata.get("PRODUCT_URI") or metadata.get("LANDSAT_PRODUCT_ID", "")
    if not info.sensor:
        info = info.assign_sensor(identify_sensor(product_name.strip('"').casefold()))

    quantification = get_number("BOA_QUANTIFICATION_VALUE", "QUANTIFICATION_VALUE")
    added_counts = get_number(
        *(
            f"{level}_ADD_OFFSET{suffix}"
            for level in ("BOA", "RADIO")
            for suffix in ("", f"_{info.token}")
        )
    )
    if (
        added_counts is None
        and 0 < (get_number("PROCESSING_BASELINE") or 0) < _FIRST_OFFSET_BASELINE
    ):
        added_counts = 0
    if added_counts is not None and (info.token or info.role or not info.name):
        scale = 1 / (quantification if quantification and quantification > 0 else 10_000)
        info = info.assign_sensor("sentinel2")
        return replace(
            info, units="reflectance", scale=scale, offset=round(added_counts * scale, 12)
        )
    if quantification:
        return info.assign_sensor("sentinel2")

    gain = get_number(f"REFLECTANCE_MULT_BAND_{info.token[1:]}")
    sun_elevation = get_number("SUN_ELEVATION")
    if info.units == "counts" and gain and gain > 0 and sun_elevation and 0 < sun_elevation <= 90:
        bias = get_number(f"REFLECTANCE_ADD_BAND_{info.token[1:]}") or 0
        sine = math.sin(math.radians(sun_elevation))
        return replace(info, units="reflectance", scale=gain / sine, offset=bias / sine)
    if (factor := get_number("reflectance_scale_factor")) and factor > 0:
        return replace(info, units="reflectance", scale=1 / factor, offset=0.0)
    return info


def _apply_declared_scale(info: BandInfo, band: gdal.Band) -> BandInfo:
    """Return the description of the values after GDAL's scale and offset, as they are read."""
    scale, offset = band.GetScale() or 1.0, band.GetOffset() or 0.0
    if (scale, offset) == (1, 0) or scale < 0:
        return info
    if offset and info.units != "kelvin" and (info.units or info.sensor):
        # A declared offset is the product's, so the values need no second one.
        return replace(info, units="reflectance", scale=1.0, offset=0.0)
    return info.rescale_values(scale, offset)


def _read_wavelength(band: gdal.Band, metadata: Mapping[str, str]) -> float | None:
    """Return the band's central wavelength in nanometres, if its metadata has one."""
    micrometers = _parse_number(band.GetMetadataItem("CENTRAL_WAVELENGTH_UM", "IMAGERY") or "")
    value = _parse_number(metadata.get("wavelength") or metadata.get("WAVELENGTH", ""))
    unit = metadata.get("wavelength_units") or metadata.get("WAVELENGTH_UNIT", "")
    if value and value > 0 and (nanometers := parse_wavelength(f"{value:f} {unit.casefold()}")):
        return nanometers
    return micrometers * 1000 if micrometers and micrometers > 0 else None


def _parse_number(text: str) -> float | None:
    try:
        return float(text) if math.isfinite(float(text)) else None
    except ValueError:
        return None
