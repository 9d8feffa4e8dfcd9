"""Public scenes that are too large to ship. `docs/development/contributing.md` lists them."""

import atexit
import os
import shutil
import tempfile
from functools import cache
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
DATA_DIRECTORY = Path(
    os.environ.get("THEMATICA_TEST_DATA", ROOT.parent / "shared" / "data")
).resolve()

SCENES = {
    "amazon_landsat5": ("*_B?.TIF", "training_polygons.gpkg", "class"),
    "amazon_sentinel2": ("sen2.tif", "training_polygons.gpkg", "class"),
    "chiapas_landsat7": ("LE70220491999*.gtif", "training_data.shp", "class"),
    "indian_pines": ("indian_pines.tif", "labels.gpkg|layername=fixed695_train", "id"),
    "nc_landsat7": ("lsat7_2000_?0.tif", "landsat96_polygons.shp", "id"),
}


@cache
def get_scene_directory(name):
    """Return a copy of the scene, since QGIS saves statistics beside each raster it opens."""
    if not (DATA_DIRECTORY / name).is_dir():
        pytest.skip(f"the scene {name} is absent; set THEMATICA_TEST_DATA to its parent directory")
    copy_directory = Path(tempfile.mkdtemp(prefix="thematica-scene-"))
    atexit.register(shutil.rmtree, copy_directory, ignore_errors=True)
    for file in filter(Path.is_file, (DATA_DIRECTORY / name).rglob("*")):
        target = copy_directory / file.relative_to(DATA_DIRECTORY / name)
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, target)
    return copy_directory


def get_scene_inputs(name):
    pattern, training, field = SCENES[name]
    rasters = [str(path) for path in sorted(get_scene_directory(name).glob(pattern))]
    return {
        "INPUT": rasters,
        "TRAINING": str(get_scene_directory(name) / training),
        "CLASS_FIELD": field,
    }
