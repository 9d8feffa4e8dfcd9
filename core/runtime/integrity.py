"""Checking that a closed raster is complete. Several drivers ignore a failed write."""

from __future__ import annotations

from itertools import product
from math import ceil
from pathlib import Path

from osgeo import gdal


def check_tiff_blocks(path: Path) -> None:
    """Raise `RuntimeError` unless every block of the GeoTIFF at `path` lies within the file."""
    dataset, file_size = gdal.Open(str(path)), path.stat().st_size
    for band_number in range(1, dataset.RasterCount + 1):
        band = dataset.GetRasterBand(band_number)
        width, height = band.GetBlockSize()
        for column, row in product(
            range(ceil(band.XSize / width)), range(ceil(band.YSize / height))
        ):
            offset = band.GetMetadataItem(f"BLOCK_OFFSET_{column}_{row}", "TIFF")
            size = band.GetMetadataItem(f"BLOCK_SIZE_{column}_{row}", "TIFF")
            if not (offset and size) or int(offset) + int(size) > file_size:
                raise RuntimeError(f"block ({column}, {row}) of band {band_number} is missing")


def check_metadata_sidecar(path: Path) -> None:
    """Raise `RuntimeError` if the raster's .aux.xml file is truncated."""
    sidecar = Path(f"{path}.aux.xml")
    if sidecar.exists() and not sidecar.read_bytes().rstrip().endswith(b"</PAMDataset>"):
        raise RuntimeError(f"'{sidecar.name}' is incomplete")
