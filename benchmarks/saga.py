"""SAGA's supervised classification as a peer."""

import shutil
from dataclasses import dataclass

from osgeo import gdal

from .external import ENVIRONMENT, time_program
from .peers import MissingPeer, Timing, Trial
from .scenes import MIN_SIDE


@dataclass(frozen=True)
class Saga:
    """It is given the bands as its own grid files, and making those is not timed."""

    method: str
    megapixels: float

    @property
    def name(self) -> str:
        return f"SAGA {self.method.lower()}"

    def run(self, trial: Trial) -> Timing:
        if shutil.which("saga_cmd") is None:
            raise MissingPeer("SAGA is not installed")
        # One tool trains and maps. Its whole time on the smallest crop counts as training.
        side = trial.get_crop_size(self.megapixels)
        total_seconds = self._time_crop(trial, side)
        start = min(total_seconds, self._time_crop(trial, MIN_SIDE)) if side > MIN_SIDE else 0
        return Timing(start, total_seconds - start, side)

    def _time_crop(self, trial: Trial, side: int) -> float:
        with gdal.Open(trial.scene.path) as scene:
            grids = [trial.directory / f"band{band + 1}.sdat" for band in range(scene.RasterCount)]
            for band, grid in enumerate(grids, start=1):
                gdal.Translate(grid, scene, bandList=[band], srcWin=(0, 0, side, side)).Close()
        command = [
            *("saga_cmd", "-f=q", f"-c={trial.threads}", "imagery_classification", "0"),
            f"-GRIDS={';'.join(str(grid.with_suffix('.sgrd')) for grid in grids)}",
            *(f"-TRAINING={trial.training}", "-TRAINING_CLASS=id", f"-METHOD={self.method}"),
            f"-CLASSES={trial.directory / 'saga.sgrd'}",
        ]
        return time_program(command, ENVIRONMENT)
