"""Running peers that are programs of the system's own."""

import os
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

from osgeo import gdal

from .peers import Trial

# They have their own Python, GDAL and PROJ, which the environment's variables would mislead.
ENVIRONMENT = {"PATH": f"/usr/local/bin{os.pathsep}{os.defpath}", "HOME": str(Path.home())}


def run_program(command: Sequence[str], environment: Mapping[str, str]) -> str:
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{command[0]} failed:\n{done.stdout}{done.stderr}")
    return done.stdout


def time_program(command: Sequence[str], environment: Mapping[str, str]) -> float:
    start = time.perf_counter()
    run_program(command, environment)
    return time.perf_counter() - start


def crop_scene(trial: Trial, side: int) -> Path:
    """The scene's upper left square, as an uncompressed tiled GeoTIFF."""
    if side == trial.scene.side:
        return trial.scene.path
    path, window = trial.directory / f"crop-{side}.tif", (0, 0, side, side)
    gdal.Translate(path, trial.scene.path, srcWin=window, creationOptions=["TILED=YES"]).Close()
    return path
