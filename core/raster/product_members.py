"""The rasters inside a product, which its declaration describes instead of their own metadata."""

from __future__ import annotations

import json
import math
import secrets
import weakref
from dataclasses import replace

from osgeo import gdal

from ..bands import BandInfo
from ..errors import ThematicaError
from ..products.description import CloudMask, ProductBand
from ..products.files import get_text, open_member, read_xml, translate_metadata_errors
from .grid import Grid
from .quality import QualityRaster
from .quality_codings import CODINGS
from .source import Band, Raster, RasterSource
from .stored_bands import read_stored_bands

# Sentinel-2's cloud polygons follow the edges of its coarsest pixels.
_POLYGON_PIXEL_SIZE = 60


class MemberRaster(Raster):
    """A file of a product, whose bands read as they are stored."""

    def open_dataset(self) -> gdal.Dataset:
        return open_member(self.source.uri)

    def calibrate_band(self, product_band: ProductBand) -> Band:
        """Return the stored band with the declaration's scale, offset and nodata."""
        number, scale, offset = product_band.number, product_band.scale, product_band.offset
        band = _get_band(self, number)
        nodata = band.nodata if product_band.fill is None else product_band.fill
        # A clipped copy may have a nodata value of its own, beside the product's.
        counts = {product_band.saturation, band.nodata} - {nodata}
        ranges = [
            [number, (count - 0.5) * scale + offset, (count + 0.5) * scale + offset]
            for count in counts
            if count is not None
        ]
        return replace(band, scale=scale, offset=offset, nodata=nodata, nodata_ranges=ranges)

    def _read_bands(self, dataset: gdal.Dataset) -> None:
        self.alpha_band_number = self.palette = self._shared_nodata = None
        infos = dict.fromkeys(range(1, dataset.RasterCount + 1), BandInfo(self.name))
        self.bands = read_stored_bands(
            dataset, infos, raster_name=self.name, nodata_ranges=[], keep_nodata=[]
        )


class _MaskRaster(QualityRaster, MemberRaster):
    """A product's cloud mask, which reads as 1 where the imagery is unusable."""


def open_cloud_mask(mask: CloudMask, grid: Grid) -> Raster:
    """Return the mask as a one-band raster of flags. Polygons are rasterized over `grid`."""
    path = mask.file.path
    if is_vector := path.casefold().endswith(".gml"):
        path = _rasterize_polygons(path, grid)
    source = RasterSource(path, mask.file.name)
    raster = _MaskRaster(source, band_number=mask.number, coding=CODINGS[mask.coding])
    if is_vector:
        weakref.finalize(raster, gdal.Unlink, path)
    _get_band(raster, mask.number)
    return raster


def _get_band(raster: Raster, number: int) -> Band:
    for band in raster.bands:
        if band.number == number:
            return band
    raise ThematicaError(f"'{raster.name}' is incomplete: it has no band {number}.")


def _rasterize_polygons(gml_path: str, grid: Grid) -> str:
    """Return an in-memory GeoTIFF that is 1 inside the polygons.

    OGR's GML driver is avoided because it fetches schemas and writes a file beside its input.
    """
    with translate_metadata_errors(gml_path):
        polygons = []
        for element in read_xml(gml_path).iter("Polygon"):
            rings = []
            for ring in element.iter("LinearRing"):
                numbers = list(map(float, get_text(ring, "posList").split()))
                step = int(ring[0].get("srsDimension", 2))
                rings.append(list(zip(numbers[::step], numbers[1::step], strict=True)))
            polygons.append(rings)
    geometry = json.dumps({"type": "MultiPolygon", "coordinates": polygons})
    left, pixel_width, _, top, _, pixel_height = grid.transform
    width, height = (
        math.ceil(abs(length) / _POLYGON_PIXEL_SIZE)
        for length in (grid.width * pixel_width, grid.height * pixel_height)
    )
    path = f"/vsimem/{secrets.token_hex(6)}.tif"
    dataset = gdal.GetDriverByName("GTiff").Create(path, width, height, options=["COMPRESS=LZW"])
    dataset.SetGeoTransform((left, _POLYGON_PIXEL_SIZE, 0, top, 0, -_POLYGON_PIXEL_SIZE))
    # The raster has no CRS, so the coordinates are not reprojected from GeoJSON's default.
    gdal.Rasterize(dataset, gdal.OpenEx(geometry, gdal.OF_VECTOR), burnValues=[1])
    return path
