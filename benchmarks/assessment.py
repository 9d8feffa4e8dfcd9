"""The speed tasks for assessing a whole map against a reference raster."""

from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from xml.sax.saxutils import escape

from osgeo import gdal

from .command import warm_cache
from .grass import Session
from .majority import get_speckled_map
from .paths import get_cached_file
from .peers import Timing, Trial
from .running import run_in_qgis
from .scenes import CRS, NORTH, PIXEL, WEST, Scene
from .tasks import SENTINEL_TILE, Task

# The copies along a mosaic's side. As one file, a map of this size would take 8 GB.
MOSAIC_TILE_COUNT = 8


def get_shifted_reference(scene: Scene) -> Path:
    """The map moved by a pixel."""

    def write_file(path: Path) -> None:
        window = (1, 0, scene.side, scene.side)
        with (
            gdal.Open(scene.path) as original,
            gdal.Translate(path, original, srcWin=window, creationOptions=["TILED=YES"]) as moved,
        ):
            moved.SetGeoTransform(original.GetGeoTransform())

    return get_cached_file(f"reference-{scene.side}.tif", write_file)


def _get_mosaic(tile: Path, side: int) -> Path:
    """A VRT that reads the tile anew for each of its copies."""

    def write_file(path: Path) -> None:
        with gdal.GetDriverByName("VRT").Create(
            path, MOSAIC_TILE_COUNT * side, MOSAIC_TILE_COUNT * side
        ) as raster:
            raster.SetGeoTransform((WEST, PIXEL, 0, NORTH, 0, -PIXEL))
            raster.SetSpatialRef(CRS)
            for row, column in product(range(0, MOSAIC_TILE_COUNT * side, side), repeat=2):
                source = (
                    f"<SimpleSource><SourceFilename>{escape(str(tile))}</SourceFilename>"
                    f'<SrcRect xOff="0" yOff="0" xSize="{side}" ySize="{side}"/>'
                    f'<DstRect xOff="{column}" yOff="{row}" xSize="{side}" ySize="{side}"/>'
                    "</SimpleSource>"
                )
                raster.GetRasterBand(1).SetMetadataItem("source", source, "new_vrt_sources")

    warm_cache(tile)
    return get_cached_file(f"{tile.stem}-mosaic.vrt", write_file)


def _get_tile(side: int) -> Scene:
    return get_speckled_map(side // MOSAIC_TILE_COUNT)


def _get_mosaic_scene(side: int) -> Scene:
    tile = _get_tile(side)
    return Scene(_get_mosaic(tile.path, tile.side), MOSAIC_TILE_COUNT * tile.side)


def _get_files(scene: Scene, directory: Path) -> dict[str, Path]:
    warm_cache(get_shifted_reference(scene))
    return {
        "REFERENCE_RASTER": get_shifted_reference(scene),
        "OUTPUT_MATRIX": directory / "matrix.csv",
    }


def _get_mosaic_files(scene: Scene, directory: Path) -> dict[str, Path]:
    tile = _get_tile(scene.side)
    return _get_files(tile, directory) | {
        "REFERENCE_RASTER": _get_mosaic(get_shifted_reference(tile), tile.side)
    }


@dataclass(frozen=True)
class GrassKappa:
    """Of a mosaic, it assesses one tile."""

    mosaic: bool = False
    name: str = "GRASS r.kappa"

    def run(self, trial: Trial) -> Timing:
        scene = _get_tile(trial.scene.side) if self.mosaic else trial.scene
        session = Session(trial.directory / "kappa")
        for name, path in (("map", scene.path), ("truth", get_shifted_reference(scene))):
            session.run("r.in.gdal", "-o", f"input={path}", f"output={name}")
        session.run("g.region", "raster=map")
        seconds = session.run("r.kappa", "classification=map", "reference=truth")
        return Timing(0, seconds, scene.side)


_WHOLE_COMMAND = Task(
    "assessaccuracy", SENTINEL_TILE, [(GrassKappa(), 2)], {}, get_speckled_map,
    supervised=False, files=_get_files,
)  # fmt: skip
TASKS = {
    "assessaccuracy": _WHOLE_COMMAND,
    "assessaccuracy-in-qgis": replace(_WHOLE_COMMAND, run=run_in_qgis),
    "assessaccuracy-mosaic": replace(
        _WHOLE_COMMAND, megapixels=MOSAIC_TILE_COUNT**2 * SENTINEL_TILE, scene=_get_mosaic_scene,
        targets=[(GrassKappa(mosaic=True), 2)], files=_get_mosaic_files,
    ),
}  # fmt: skip
