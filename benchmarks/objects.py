"""Speed and memory tasks for segments and objects."""

import os
from dataclasses import dataclass
from pathlib import Path

from osgeo import gdal, ogr

from .command import run_command
from .external import crop_scene, time_program
from .grass import GrassModule
from .otb import Orfeo
from .paths import get_cached_file
from .peers import Peer, Timing, Trial
from .scenes import Scene, get_landsat_scene
from .tasks import SENTINEL_TILE, Task

_NETWORK = (
    "long: elongation rises from 4 to 8; round: compactness > 0.6; "
    "verge: is a round; adjacent to long; enclave: inside long"
)
_MEASURES = (
    "SELECT geom, DN, ST_Area(geom) AS area, ST_Perimeter(geom) AS perimeter, "
    "ST_NumInteriorRing(geom) AS holes FROM out"
)
_GRASS_SEGMENT = GrassModule(
    "i.segment",
    "group=band.1,band.2,band.3,band.4,band.5,band.6 output=out threshold=0.05 minsize=10 "
    "memory=2000",
    0.5,
)
_ORFEO_SEGMENT = Orfeo(
    "Segmentation", "-in {input} -mode raster -mode.raster.out {output} -filter watershed", 4
)


def get_segments(side: int) -> Scene:
    def write_file(path: Path) -> None:
        run_command("segment", [get_landsat_scene(side).path], {"OUTPUT": path})

    return Scene(get_cached_file(f"segments-{side}.tif", write_file), side)


def get_objects(side: int) -> Scene:
    def write_file(path: Path) -> None:
        run_command("describeobjects", [get_segments(side).path], {"OUTPUT": path})

    return Scene(get_cached_file(f"objects-{side}.gpkg", write_file), side)


def get_shape_examples() -> Path:
    """Eight of the objects, each its own class."""

    def write_file(path: Path) -> None:
        with ogr.Open(get_objects(512).path) as source:
            layer = source.GetLayer()
            layer.SetAttributeFilter("pixels > 100")
            ids = ",".join(str(feature["id"]) for feature in list(layer)[:8])
        gdal.VectorTranslate(path, get_objects(512).path, where=f"id IN ({ids})").Close()

    return get_cached_file("shape-examples.gpkg", write_file)


@dataclass(frozen=True)
class GdalPolygonize:
    """It writes outlines and values, without measures or neighbours."""

    megapixels: float
    name: str = "gdal_polygonize"

    def run(self, trial: Trial) -> Timing:
        side = trial.get_crop_size(self.megapixels)
        files = (str(crop_scene(trial, side)), str(trial.directory / "polygons.gpkg"))
        return Timing(0, time_program(["gdal_polygonize", "-q", *files], os.environ), side)


@dataclass(frozen=True)
class GdalMeasured:
    """Outlines, and then their sizes by SpatiaLite. It finds no axes or neighbours."""

    megapixels: float
    name: str = "gdal_polygonize, then ogr2ogr for area, perimeter and holes"

    def run(self, trial: Trial) -> Timing:
        side = trial.get_crop_size(self.megapixels)
        outlines, measured = (
            str(trial.directory / file_name) for file_name in ("plain.gpkg", "measured.gpkg")
        )
        trace = ["gdal_polygonize", "-q", "-lco", "SPATIAL_INDEX=NO", str(crop_scene(trial, side))]
        seconds = time_program([*trace, outlines], os.environ)
        seconds += time_program(["ogr2ogr", "-sql", _MEASURES, measured, outlines], os.environ)
        return Timing(0, seconds, side)


def _make_describe_task(megapixels: float) -> Task:
    targets: list[tuple[Peer, float]] = [
        (GdalPolygonize(megapixels), 2),
        (GdalMeasured(megapixels), 2),
    ]
    return Task(
        "describeobjects", megapixels, targets, {}, get_segments, supervised=False, output=_LAYER
    )


_LAYER = "objects.gpkg"
TASKS = {
    "segment": Task(
        "segment", SENTINEL_TILE, [(_GRASS_SEGMENT, 2), (_ORFEO_SEGMENT, 2)], supervised=False
    ),
    "describeobjects": _make_describe_task(16),
    "describeobjects-tile": _make_describe_task(SENTINEL_TILE),
    "memory-interpretobjects": Task(
        "interpretobjects", SENTINEL_TILE, [], {"NETWORK": _NETWORK}, get_objects, supervised=False,
        output=_LAYER,
    ),
    "memory-classifyshapes": Task(
        "classifyshapes", SENTINEL_TILE, [], {}, get_objects, get_shape_examples, output=_LAYER
    ),
}  # fmt: skip
