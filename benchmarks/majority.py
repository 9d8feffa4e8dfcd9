"""Speed tasks for the majority filter and the minimum mapping unit."""

import os
import shutil
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from osgeo import gdal

from .blocks import TILE, list_windows, read_raster
from .command import run_classifier
from .external import ENVIRONMENT, crop_scene, time_program
from .grass import Session
from .otb import Orfeo
from .paths import create_scratch_directory, get_cached_file
from .peers import MissingPeer, Peer, Timing, Trial
from .scenes import CRS, NORTH, PIXEL, WEST, Scene, get_landsat_scene
from .tasks import SENTINEL_TILE, Task
from .training import get_polygons


def get_speckled_map(side: int) -> Scene:
    """The maximum likelihood map of the Landsat scene, mirror-tiled and uncompressed."""

    def write_file(path: Path) -> None:
        with create_scratch_directory() as directory:
            small = Path(directory, "map.tif")
            run_classifier(
                "maximumlikelihood",
                [get_landsat_scene(2048).path],
                get_polygons(),
                {"OUTPUT": small},
            )
            labels = read_raster(small)
        order = np.pad(np.arange(len(labels)), (0, side), "symmetric")
        _write_strips(
            path, side, lambda y, rows, width: labels[order[y : y + rows]].take(order[:width], 1)
        )

    return Scene(get_cached_file(f"speckled-{side}.tif", write_file), side)


def get_noise_map(side: int) -> Scene:
    """Fifty classes at random, so that nearly every pixel is a patch."""
    random = np.random.default_rng(0)

    def write_file(path: Path) -> None:
        _write_strips(
            path, side, lambda _, rows, width: random.integers(1, 51, (rows, width), np.uint8)
        )

    return Scene(get_cached_file(f"noise-{side}.tif", write_file), side)


def _write_strips(path: Path, side: int, strip: Callable[[int, int, int], np.ndarray]) -> None:
    driver = gdal.GetDriverByName("GTiff")
    with driver.Create(path, side, side, 1, gdal.GDT_Byte, ["TILED=YES"]) as raster:
        raster.SetGeoTransform((WEST, PIXEL, 0, NORTH, 0, -PIXEL))
        raster.SetSpatialRef(CRS)
        for x, y, width, height in list_windows(side, side, TILE):
            raster.WriteArray(strip(y, height, width), x, y)


@dataclass(frozen=True)
class GrassMode:
    size: int
    megapixels: float
    name: str = "GRASS r.neighbors"

    def run(self, trial: Trial) -> Timing:
        side, session = trial.get_crop_size(self.megapixels), Session(trial.directory / "neighbors")
        session.run("r.in.gdal", "-o", f"input={crop_scene(trial, side)}", "output=map")
        session.run("g.region", "raster=map")
        settings = ("method=mode", f"size={self.size}", f"nprocs={trial.threads}")
        return Timing(0, session.run("r.neighbors", "input=map", "output=mode", *settings), side)


@dataclass(frozen=True)
class SagaMajority:
    size: int
    megapixels: float
    name: str = "SAGA majority filter"

    def run(self, trial: Trial) -> Timing:
        if shutil.which("saga_cmd") is None:
            raise MissingPeer("SAGA is not installed")

        def time_crop(side: int) -> float:
            files = (
                f"-INPUT={crop_scene(trial, side)}",
                f"-RESULT={trial.directory / 'saga.sgrd'}",
            )
            window = ("-KERNEL_TYPE=0", f"-KERNEL_RADIUS={self.size // 2}")
            tool = ("saga_cmd", "-f=q", f"-c={trial.threads}", "grid_filter", "6")
            return time_program([*tool, *files, *window], ENVIRONMENT)

        side, start = trial.get_crop_size(self.megapixels), time_crop(16)
        return Timing(start, time_crop(side) - start, side)


@dataclass(frozen=True)
class GdalSieve:
    """On the whole scene, since it holds every patch in memory and so does not scale evenly."""

    pixels: int
    name: str = "gdal_sieve"

    def run(self, trial: Trial) -> Timing:
        files = (str(trial.scene.path), str(trial.directory / "sieved.tif"))
        command = ["gdal_sieve", "-q", "-st", str(self.pixels), "-nomask", *files]
        return Timing(0, time_program(command, os.environ), trial.scene.side)


def _make_majority_task(size: int, megapixels: float) -> Task:
    arguments = f"-io.in {{input}} -io.out {{output}} -ip.radius {size // 2}"
    peers: list[Peer] = [
        Orfeo("ClassificationMapRegularization", arguments, 500 / size**2),
        GrassMode(size, 300 / size**2),
        SagaMajority(size, 300 / size**2),
    ]
    targets = [(peer, 2) for peer in peers]
    return Task(
        "majority", megapixels, targets, {"WINDOW": size}, get_speckled_map, supervised=False
    )


def _make_sieve_task(pixels: int, megapixels: float, compared: bool = True) -> Task:
    targets = [(GdalSieve(pixels), 2)] * compared
    settings = {"WINDOW": 1, "MIN_SIZE": pixels}
    return Task("majority", megapixels, targets, settings, get_speckled_map, supervised=False)


TASKS = {
    "majority": _make_majority_task(3, 1000),
    "majority-7x7": _make_majority_task(7, 1000),
    "majority-unit": _make_sieve_task(10, 400),
    "majority-unit-1000": _make_sieve_task(1000, 400),
    "memory-majority": _make_sieve_task(10_000, SENTINEL_TILE, compared=False),
    "memory-majority-noise": replace(
        _make_sieve_task(10_000, 25, compared=False), scene=get_noise_map
    ),
}
