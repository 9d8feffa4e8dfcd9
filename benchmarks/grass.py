"""GRASS's modules as peers. Importing the scene and exporting the map are not timed."""

import os
import shutil
from dataclasses import dataclass
from pathlib import Path

from osgeo import gdal

from .external import ENVIRONMENT, run_program, time_program
from .peers import MissingPeer, Timing, Trial
from .scenes import MIN_SIDE, NORTH, PIXEL, WEST
from .training import rasterize_layer


@dataclass(frozen=True)
class Grass:
    trainer: str
    classifier: str
    megapixels: float

    @property
    def name(self) -> str:
        return f"GRASS {self.classifier}"

    def run(self, trial: Trial) -> Timing:
        side = trial.get_crop_size(self.megapixels)
        session = Session(trial.directory / self.classifier)
        bands = _import_scene(session, trial, side)
        session.run("i.group", "group=scene", "subgroup=scene", f"input={','.join(bands)}")
        common = ("group=scene", "subgroup=scene", "signaturefile=classes")
        session.run("g.region", "raster=training")
        training = session.run(self.trainer, "trainingmap=training", *common)
        session.run("g.region", f"raster={bands[0]}")
        return Timing(training, session.run(self.classifier, "output=map", *common), side)


@dataclass(frozen=True)
class GrassModule:
    """A module that needs no training. Its ``arguments`` call the bands band.1, band.2..."""

    module: str
    arguments: str
    megapixels: float

    @property
    def name(self) -> str:
        return f"GRASS {self.module}"

    def run(self, trial: Trial) -> Timing:
        side = trial.get_crop_size(self.megapixels)
        session = Session(trial.directory / self.module)
        session.run("g.region", f"raster={_import_scene(session, trial, side)[0]}")
        return Timing(0, session.run(self.module, *self.arguments.split()), side)


@dataclass(frozen=True)
class GrassClusters:
    """i.cluster on its own sample of about 10,000 pixels, then i.maxlik."""

    clusters: int
    megapixels: float
    name = "GRASS i.cluster and i.maxlik"

    def run(self, trial: Trial) -> Timing:
        side = trial.get_crop_size(self.megapixels)
        session = Session(trial.directory / "i.cluster")
        bands = _import_scene(session, trial, side)
        session.run("i.group", "group=scene", "subgroup=scene", f"input={','.join(bands)}")
        common = ("group=scene", "subgroup=scene", "signaturefile=clusters")
        session.run("g.region", f"raster={bands[0]}")
        fitting = session.run("i.cluster", f"classes={self.clusters}", *common)
        return Timing(fitting, session.run("i.maxlik", "output=map", *common), side)


class Session:
    """A new location whose modules are started directly, without the launcher's overhead."""

    def __init__(self, location: Path) -> None:
        launcher = shutil.which("grass")
        if launcher is None:
            raise MissingPeer("GRASS is not installed")
        run_program([launcher, "-c", "XY", "-e", str(location)], ENVIRONMENT)
        base = run_program([launcher, "--config", "path"], ENVIRONMENT).strip()
        settings = location / "gisrc"
        settings.write_text(
            f"GISDBASE: {location.parent}\nLOCATION_NAME: {location.name}\nMAPSET: PERMANENT\n"
        )
        self.environment = ENVIRONMENT | {
            "PATH": f"{base}/bin{os.pathsep}{ENVIRONMENT['PATH']}",
            "LD_LIBRARY_PATH": f"{base}/lib",
            "GISBASE": base,
            "GISRC": str(settings),
        }

    def run(self, *command: str) -> float:
        """Run a module and return its seconds."""
        return time_program([*command, "--quiet"], self.environment)


def _import_scene(session: Session, trial: Trial, side: int) -> list[str]:
    """Import the crop and the training pixels, and return the bands' names."""
    crop, training = trial.directory / "crop.vrt", trial.directory / "training.tif"
    with gdal.Translate(crop, trial.scene.path, srcWin=(0, 0, side, side)) as raster:
        bands = [f"band.{index + 1}" for index in range(raster.RasterCount)]
    with gdal.GetDriverByName("GTiff").Create(training, MIN_SIDE, MIN_SIDE) as raster:
        raster.SetGeoTransform((WEST, PIXEL, 0, NORTH, 0, -PIXEL))
        raster.GetRasterBand(1).SetNoDataValue(0)
        raster.WriteArray(rasterize_layer(trial.training))
    session.run("r.in.gdal", "-ok", f"input={crop}", "output=band")
    session.run("r.in.gdal", "-o", f"input={training}", "output=training")
    return bands
