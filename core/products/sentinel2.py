"""Sentinel-2 L2A and L1C, in the SAFE format: reflectance = (count + offset) / quantification.

GDAL's SENTINEL2 driver is not used, because it reads a missing band as zeros and opens a band
file with any driver, including a VRT that points outside the product.
"""

from __future__ import annotations

import re

from ..bands import parse_iso_date
from .description import CloudMask, Member, Product, ProductBand, describe_band
from .files import RASTER_SUFFIX, ProductFiles, get_text, read_xml

PATTERN = r"(mtd_msil(?:1c|2a))\.xml"
# The native pixel size of each band, in the order of the XML's band indices.
_RESOLUTIONS = {
    "B01": 60, "B02": 10, "B03": 10, "B04": 10, "B05": 20, "B06": 20, "B07": 20, "B08": 10,
    "B8A": 20, "B09": 60, "B10": 60, "B11": 20, "B12": 20,
}  # fmt: skip
_FIRST_OFFSET_BASELINE = 4.0


def read_product(files: ProductFiles) -> Product:
    root, is_level2 = read_xml(files.path), files.identifier.casefold().endswith("2a")
    images = {
        match[1]: files.find_file(match[0], RASTER_SUFFIX)
        for element in (*root.iter("IMAGE_FILE"), *root.iter("IMAGE_FILE_2A"))
        if (match := re.fullmatch(r".*?_(\w{3}(_\d\dm)?)", (element.text or "").strip()))
    }

    def get_image(label: str, resolution: int) -> Member:
        key = f"{label}_{resolution}m" if is_level2 else label
        return images.get(key, Member(key, ""))

    # The first L2A products prefixed their own tags with L2A_.
    prefix = "L2A_" if root.find(".//L2A_BOA_QUANTIFICATION_VALUE") is not None else ""
    scale = 1 / float(get_text(root, f"{prefix}{'BOA_' * is_level2}QUANTIFICATION_VALUE"))
    offset_tag = "BOA_ADD_OFFSET" if is_level2 else "RADIO_ADD_OFFSET"
    has_offset = (
        root.find(f".//{offset_tag}") is not None
        or _FIRST_OFFSET_BASELINE <= float(get_text(root, "PROCESSING_BASELINE")) < 99
    )
    bands = []
    for index, (label, resolution) in enumerate(_RESOLUTIONS.items()):
        if is_level2 and label == "B10":
            continue
        offset = float(get_text(root, f"{offset_tag}[@band_id='{index}']")) if has_offset else 0
        wavelength = root.findtext(f".//Spectral_Information[@bandId='{index}']//CENTRAL")
        bands.append(
            ProductBand(
                describe_band(label, "sentinel2", wavelength=float(wavelength or 0) or None),
                get_image(label, resolution),
                scale,
                offset * scale,
                fill=0,
                saturation=65535,
                coarser_files={
                    size: get_image(label, size) for size in (20, 60) if size > resolution
                },
            )
        )

    if is_level2:
        masks = [CloudMask(get_image("SCL", 20), "scl")]
    elif (classification := files.find_file("MSK_CLASSI_B00", RASTER_SUFFIX)).path:
        # Opaque cloud and cirrus. The third band is snow.
        masks = [CloudMask(classification, "cloud_mask", number) for number in (1, 2)]
    else:
        polygons = classification if has_offset else files.find_file("MSK_CLOUDS_B00.gml")
        masks = [CloudMask(polygons, "cloud_mask", is_optional=True)]
    name = root.findtext(".//PRODUCT_URI") or get_text(root, "PRODUCT_URI_2A")
    date = parse_iso_date(get_text(root, "PRODUCT_START_TIME"))
    kind = "Sentinel-2 " + ("L2A" if is_level2 else "L1C")
    return Product(name.strip().removesuffix(".SAFE"), kind, date, bands, masks)
