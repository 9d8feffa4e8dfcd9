"""The speed tasks on JPEG 2000, where decoding is nearly all of the work."""

import time

from osgeo import gdal

from .blocks import list_windows
from .peers import Timing, Trial
from .storage import get_jpeg2000_scene
from .tasks import Task


class Decode:
    """Reads each stored tile once, with the driver's own threads, and keeps nothing."""

    name = "GDAL, decoding only"

    def run(self, trial: Trial) -> Timing:
        start, side = time.perf_counter(), trial.scene.side
        with (
            gdal.config_option("GDAL_NUM_THREADS", str(trial.threads)),
            gdal.Open(trial.scene.path) as raster,
        ):
            for window in list_windows(side, *raster.GetRasterBand(1).GetBlockSize()):
                raster.ReadRaster(*window)
        return Timing(0, time.perf_counter() - start, side)


_TARGETS = [(Decode(), 1 / 1.5)]
TASKS = {
    "jpeg2000": Task("minimumdistance", 20, _TARGETS, scene=get_jpeg2000_scene),
    "jpeg2000-mrf": Task("maximumlikelihood", 20, _TARGETS, {"CONTEXT": "mrf"}, get_jpeg2000_scene),
}
