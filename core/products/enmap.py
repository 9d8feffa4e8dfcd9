"""EnMAP L2A: reflectance = count × GainOfBand + OffsetOfBand."""

from __future__ import annotations

import re

from ..bands import parse_iso_date
from ..errors import ThematicaError
from .description import CloudMask, Product, ProductBand, describe_band
from .files import RASTER_SUFFIX, ProductFiles, get_text, read_xml

PATTERN = rf"(enmap.*)-(?:metadata\.xml|spectral_image(?:_cog)?{RASTER_SUFFIX})"
_FILL = -32768


def read_product(files: ProductFiles) -> Product:
    name, suffix = files.identifier, f"(_COG)?{RASTER_SUFFIX}"
    if level := re.search("L1[BC]", name.upper()):
        raise ThematicaError(f"'{name}' is EnMAP {level[0]}, which holds radiance; order L2A.")
    metadata = files.find_file(f"{name}-METADATA.XML")
    if not (path := metadata.path or files.find_file("METADATA.XML").path):
        raise ThematicaError(f"The product '{name}' lacks the file '{metadata.name}'.")
    root, image = read_xml(path), files.find_file(f"{name}-SPECTRAL_IMAGE", suffix)
    bands = [
        ProductBand(
            describe_band(
                f"B{number:03}", wavelength=float(get_text(element, "wavelengthCenterOfBand"))
            ),
            image,
            float(get_text(element, "GainOfBand")),
            float(get_text(element, "OffsetOfBand")),
            _FILL,
            number=number,
        )
        for number, element in enumerate(root.findall(".//bandCharacterisation/bandID"), start=1)
    ]
    masks = [
        CloudMask(files.find_file(f"{name}-QL_QUALITY_{flag}", suffix), "cloud_mask", 1, True)
        for flag in ("CLOUD", "CLOUDSHADOW", "CIRRUS")
    ]
    date = parse_iso_date(root.findtext(".//temporalCoverage/startTime", ""))
    if not date and (match := re.search(r"_(\d{4})(\d\d)(\d\d)T", name.upper())):
        date = parse_iso_date("-".join(match.groups()))
    return Product(name, "EnMAP L2A", date, bands, masks)
