"""Small imitations of satellite products, and metadata written with plain GDAL."""

import numpy as np
from osgeo import gdal

from .files import write_raster

LANDSAT8_LEVEL2 = "LC08_L2SP_016035_20200101_20200823_02_T1"
LANDSAT8_LEVEL1 = "LC08_L1TP_016035_20200101_20200823_02_T1"
LANDSAT7_LEVEL2 = "LE07_L2SP_016035_20020101_20200823_02_T1"
SENTINEL2_TILE = "T33UVP_20230601T100031"


def encode_landsat_level2(reflectance):
    return np.rint((reflectance + 0.2) / 2.75e-5).astype("u2")


def write_band_files(scene, pattern, names, values, **raster_options):
    return [
        write_raster(scene.get_path(pattern.format(name)), band_array, **raster_options)
        for name, band_array in zip(names, values, strict=True)
    ]


def set_metadata(path, dataset_items=None, band_items=None):
    dataset = gdal.Open(path, gdal.GA_Update)
    for key, value in (dataset_items or {}).items():
        dataset.SetMetadataItem(key, value)
    for number in range(1, dataset.RasterCount + 1):
        for key, value in (band_items or {}).items():
            dataset.GetRasterBand(number).SetMetadataItem(key, value)
    dataset.FlushCache()
    return path


def write_safe_bands(scene, names, counts, *, baseline):
    """Write band files into a SAFE directory whose XML declares the baseline's offset."""
    root = scene.directory / f"product{baseline}.SAFE"
    directory = root / "GRANULE" / "L2A_T33UVP" / "IMG_DATA" / "R10m"
    directory.mkdir(parents=True)
    offsets = "".join(
        f'<BOA_ADD_OFFSET band_id="{band_id}">-1000</BOA_ADD_OFFSET>' for band_id in range(13)
    )
    (root / "MTD_MSIL2A.xml").write_text(
        f"<Product><PROCESSING_BASELINE>{baseline}</PROCESSING_BASELINE>"
        '<BOA_QUANTIFICATION_VALUE unit="none">10000</BOA_QUANTIFICATION_VALUE>'
        f"{offsets * (float(baseline) >= 4)}</Product>"
    )
    return write_band_files(scene, f"{directory}/{SENTINEL2_TILE}_{{}}_10m.tif", names, counts)
