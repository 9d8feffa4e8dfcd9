"""One scene, stored in each of the ways that users have it."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from osgeo import gdal

from .paths import get_cached_file
from .scenes import Scene, get_landsat_scene


def get_jpeg2000_scene(side: int) -> Scene:
    """The Landsat scene in lossless JPEG 2000."""
    options = "-of JP2OpenJPEG -co REVERSIBLE=YES -co QUALITY=100"
    return Scene(_translate_scene(get_landsat_scene(side), "lossless.jp2", options), side)


def iter_storage_variants(scene: Scene) -> Iterator[tuple[str, list[Path]]]:
    """Each way's name and files. All hold the same values, but for the reprojected band."""
    copy = partial(_translate_scene, scene)
    yield "tiled GeoTIFF", [scene.path]
    yield "striped GeoTIFF", [copy("striped.tif", "")]
    yield "striped GeoTIFF, DEFLATE", [copy("deflate.tif", "-co COMPRESS=DEFLATE -co BIGTIFF=YES")]
    yield "COG, DEFLATE", [copy("cog.tif", "-of COG -co COMPRESS=DEFLATE -co BIGTIFF=YES")]
    yield "ENVI BIL", [copy("lines.bil", "-of ENVI -co INTERLEAVE=BIL")]
    yield "ENVI BIP", [copy("pixels.bip", "-of ENVI -co INTERLEAVE=BIP")]
    if gdal.GetDriverByName("JP2OpenJPEG"):
        yield "JPEG 2000, lossless", [get_jpeg2000_scene(scene.side).path]
    yield "scale and offset", [copy("scaled.tif", "-co TILED=YES -a_scale 2.75e-5 -a_offset -0.2")]

    bands = [copy(f"band{band}.tif", f"-b {band} -co TILED=YES") for band in range(1, 7)]
    yield "band files", bands

    def write_stack(path: Path) -> None:
        gdal.BuildVRT(path, bands, separate=True).Close()

    yield "VRT of band files", [get_cached_file(f"{scene.path.stem}-stack.vrt", write_stack)]

    def write_reprojection(path: Path) -> None:
        gdal.Warp(path, bands[-1], options="-t_srs EPSG:32617 -dstnodata 0 -co TILED=YES").Close()

    utm = get_cached_file(f"{scene.path.stem}-utm.tif", write_reprojection)
    yield "band files, one in another CRS", [*bands[:-1], utm]


def _translate_scene(scene: Scene, suffix: str, options: str) -> Path:
    def write_file(path: Path) -> None:
        gdal.Translate(path, scene.path, options=options).Close()

    return get_cached_file(f"{scene.path.stem}-{suffix}", write_file)
