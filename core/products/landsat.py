"""Landsat 4 to 9 Collection 2: reflectance = count × gain + bias, over sin(sun elevation) in L1."""

from __future__ import annotations

import json
import math
import re
from dataclasses import replace

from ..bands import parse_iso_date
from ..errors import ThematicaError
from .description import CloudMask, Product, ProductBand, describe_band
from .files import ProductFiles, read_text, read_xml

PATTERN = r"(.*)mtl\.(?:txt|xml|json)"
_SENSORS = {"OLI_TIRS": "oli", "OLI": "oli", "ETM": "tm", "TM": "tm", "MSS": ""}
# The Multispectral Scanner's roles and wavelengths on Landsat 4 and 5.
_MSS_BANDS = {"1": ("green", 550), "2": ("red", 650), "3": ("", 750), "4": ("nir", 950)}
_PANCHROMATIC_BAND = "8"


def read_product(files: ProductFiles) -> Product:
    groups = _read_groups(files.path)
    if "PRODUCT_METADATA" in groups:
        raise ThematicaError(
            f"'{files.identifier}MTL' is from before Landsat Collection 2; download the scene "
            "again, or give its band files as INPUT."
        )
    contents, attributes = groups["PRODUCT_CONTENTS"], groups["IMAGE_ATTRIBUTES"]
    spacecraft, instrument = attributes["SPACECRAFT_ID"].title(), attributes["SENSOR_ID"]
    spacecraft = spacecraft.replace("_", " ")
    if instrument not in _SENSORS or spacecraft[-1] in "123":
        raise ThematicaError(f"Products of {spacecraft} {instrument} are not supported.")
    members = {
        key.removeprefix("FILE_NAME_"): files.find_file(name)
        for key, name in contents.items()
        if key.startswith("FILE_NAME_")
    }
    # A Level-2 file also has the Level-1 group, with the same keys.
    is_level2 = contents["PROCESSING_LEVEL"].startswith("L2")
    if is_level2:
        factors, divisor = groups["LEVEL2_SURFACE_REFLECTANCE_PARAMETERS"], 1.0
    else:
        factors = groups["LEVEL1_RADIOMETRIC_RESCALING"]
        divisor = math.sin(math.radians(float(attributes["SUN_ELEVATION"])))
        if divisor <= 0:
            raise ThematicaError(f"'{files.identifier}MTL' is a night scene, without reflectance.")
    factors |= groups.get("LEVEL2_SURFACE_TEMPERATURE_PARAMETERS", {})

    bands, sensor = [], _SENSORS[instrument]
    thermal_numbers = ("10", "11") if sensor == "oli" else ("6",)
    for key, member in members.items():
        match = re.fullmatch(r"BAND_(ST_B)?(\d+)", key)
        # Level-1 thermal bands hold radiance, which is not linear in temperature.
        if not match or (not match[1] and match[2] in thermal_numbers):
            continue
        number = match[2]
        if match[1]:
            quantity, info = "TEMPERATURE", describe_band(f"ST_B{number}", sensor)
            info = replace(info, units="kelvin")
        else:
            role, wavelength = ("", None) if sensor else _MSS_BANDS[number]
            label = f"{'SR_' * is_level2}B{number}"
            info = describe_band(label, sensor, wavelength=wavelength, role=role)
            quantity = "REFLECTANCE"
        scale, offset = (float(factors[f"{quantity}_{term}_{key}"]) for term in ("MULT", "ADD"))
        is_default = not match[1] and number != _PANCHROMATIC_BAND
        bands.append(
            ProductBand(info, member, scale / divisor, offset / divisor, 0, is_default=is_default)
        )

    bands.sort(key=lambda band: int(band.info.token[1:]))
    quality = members.get("QUALITY_L1_PIXEL") or files.find_file(f"{files.identifier}QA_PIXEL.TIF")
    return Product(
        contents["LANDSAT_PRODUCT_ID"],
        f"{spacecraft} Level-{1 + is_level2}",
        parse_iso_date(attributes["DATE_ACQUIRED"]),
        bands,
        [CloudMask(quality, "qa_pixel", is_optional="QUALITY_L1_PIXEL" not in members)],
    )


def _read_groups(path: str) -> dict[str, dict[str, str]]:
    """Return the entries of each group of an MTL file, in any of its three formats."""
    if path.casefold().endswith(".xml"):
        return {
            group.tag: {item.tag: item.text or "" for item in group} for group in read_xml(path)
        }
    if path.casefold().endswith(".json"):
        groups = json.loads(read_text(path))["LANDSAT_METADATA_FILE"]
        return {name: {key: str(group[key]) for key in group} for name, group in groups.items()}
    groups = {}
    entries: dict[str, str] = {}
    for key, value in re.findall(r"(\w+) *= *([^\r\n]*)", read_text(path)):
        if key == "GROUP":
            entries = {}
        elif key == "END_GROUP":
            # Only a closed group counts, so a truncated value is never used.
            groups[value.strip()] = entries
        else:
            entries[key] = value.strip().strip('"')
    return groups
