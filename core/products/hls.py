"""Harmonized Landsat Sentinel-2, version 2: reflectance = count / 10,000."""

from __future__ import annotations

import datetime
from dataclasses import replace

from ..sensors import SENSOR_BANDS
from .description import CloudMask, Product, ProductBand, describe_band
from .files import RASTER_SUFFIX, ProductFiles

PATTERN = r"(hls\.[ls]30\.t\w{5}\.\d{7}t\d{6}\.v2\.\d)(?:\.(?:b\w\w|fmask)\.tif|.*\.(?:xml|json))"
_FILL = -9999


def read_product(files: ProductFiles) -> Product:
    _, instrument, _, time, *_ = files.identifier.upper().split(".")
    sensor, bands = "oli" if instrument == "L30" else "sentinel2", []
    for token in SENSOR_BANDS[sensor]:
        label = "B" + token[1:].upper().zfill(2)
        info = describe_band(label, sensor)
        file = files.find_file(f"{files.identifier}.{label}", RASTER_SUFFIX)
        if sensor == "oli" and token in ("b10", "b11"):
            # Hundredths of a degree Celsius.
            info = replace(info, units="kelvin")
            bands.append(ProductBand(info, file, 0.01, 273.15, _FILL, is_default=False))
        elif (sensor, token) != ("oli", "b8"):
            bands.append(ProductBand(info, file, 1e-4, fill=_FILL))
    date = datetime.datetime.strptime(time[:7], "%Y%j").date().isoformat()
    mask = CloudMask(files.find_file(f"{files.identifier}.Fmask", RASTER_SUFFIX), "hls")
    return Product(files.identifier, f"HLS {instrument}", date, bands, [mask])
