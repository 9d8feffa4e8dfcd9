"""PlanetScope ortho scenes: surface reflectance = count / 10,000.

A radiance scene gives top-of-atmosphere reflectance, through the coefficients in its XML.
"""

from __future__ import annotations

import datetime

from ..errors import ThematicaError
from .description import CloudMask, Product, ProductBand, describe_band
from .files import RASTER_SUFFIX, ProductFiles, get_text, open_member, read_xml

PATTERN = r"(\d{8}_\d{6}_\w+?)(?:_3b_analyticms\w*\.(?:tif|xml)|_metadata\.json)"
# SuperDove's wavelengths, in the order of the eight-band product.
_WAVELENGTHS = {
    "coastal_blue": 443, "blue": 490, "green_i": 531, "green": 565, "yellow": 610, "red": 665,
    "red_edge": 705, "nir": 865,
}  # fmt: skip
_FOUR_BANDS = ("blue", "green", "red", "nir")


def read_product(files: ProductFiles) -> Product:
    stem, variant = f"{files.identifier}_3B_AnalyticMS", "(_8b)?(_harmonized)?(_clip)?(_[a-z]+)*?"
    image = files.find_file(stem, f"_SR{variant}{RASTER_SUFFIX}")
    is_surface = bool(image.path)
    if not is_surface:
        image = files.find_file(stem, f"(_8b)?(_clip)?{RASTER_SUFFIX}", label="_SR.tif")
    if not image.path:
        raise ThematicaError(f"The product '{files.identifier}' lacks the file '{image.name}'.")
    band_count = open_member(image.path).RasterCount
    if band_count not in (4, 8):
        raise ThematicaError(f"'{image.name}' has {band_count} bands; PlanetScope has 4 or 8.")
    labels = list(_WAVELENGTHS) if band_count == 8 else _FOUR_BANDS

    metadata = files.find_file(stem, r"(_8b)?_metadata\w*\.xml", label="_metadata.xml")
    scales = [1e-4] * band_count
    if not is_surface:
        if not metadata.path:
            raise ThematicaError(
                f"'{image.name}' holds radiance, which needs '{metadata.name}' beside it."
            )
        root = read_xml(metadata.path)
        scales = [
            float(get_text(root, f"*[bandNumber='{number}']/reflectanceCoefficient"))
            for number in range(1, band_count + 1)
        ]
    bands = []
    for number, (label, scale) in enumerate(zip(labels, scales, strict=True), start=1):
        role = label if label in (*_FOUR_BANDS, "red_edge") else ""
        info = describe_band(label, wavelength=_WAVELENGTHS[label], role=role)
        bands.append(ProductBand(info, image, scale, fill=0, number=number))
    usable_data = files.find_file(f"{files.identifier}_3B_udm2", rf"\w*{RASTER_SUFFIX}")
    return Product(
        files.identifier,
        f"PlanetScope {'surface' if is_surface else 'top-of-atmosphere'} reflectance",
        datetime.datetime.strptime(files.identifier[:8], "%Y%m%d").date().isoformat(),
        bands,
        [CloudMask(usable_data, "udm2", is_optional=True)],
    )
