"""Times composites and regular series beside numpy and GRASS, and prints a Markdown table."""

import os
import resource
import sys
import warnings
from collections.abc import Sequence
from datetime import date, timedelta
from pathlib import Path

import numpy as np
from osgeo import gdal
from scipy.ndimage import zoom

from .command import measure_idle, run_command, warm_cache
from .grass import Session
from .paths import create_scratch_directory, get_cached_file
from .peers import MissingPeer
from .report import describe_machine, print_heading, print_row

SIDE, CROP_SIDE, DATE_COUNT, STEP_DAYS, NODATA = 5504, 1024, 24, 15, -9999
COGS = ("TILED=YES", "BLOCKXSIZE=512", "BLOCKYSIZE=512", "COMPRESS=DEFLATE", "ZLEVEL=1")
NOTES = f"""
The first rows are {DATE_COUNT} Int16 dates of {SIDE:,} × {SIDE:,} pixels, a quarter of them cloud.
Ratios are of processor time. The plugin's is that of the whole `qgis_process` command. The peers
compute the median of a crop of {CROP_SIDE:,} × {CROP_SIDE:,} pixels, and their times are scaled to
the scene. numpy reads and writes block by block. GRASS's import and export are not timed.
`timeseries`, which writes {DATE_COUNT} bands, is compared with the same median.

The last rows are 100 dates of 10 bands, 1,024 × 1,024 pixels in compressed tiles of 512, with a
hard limit of 256 open files."""


def get_processor_seconds() -> float:
    """Return the processor time of this process and its finished children so far."""
    return sum(os.times()[:4])


def get_scenes(name: str, shape: tuple[int, int, int], options: Sequence[str]) -> list[Path]:
    """Return a file for each date, of (dates, bands, side) `shape`, with clouds as nodata."""
    date_count, band_count, side = shape

    def write_scenes(directory: Path) -> None:
        directory.mkdir()
        rng = np.random.default_rng(0)
        for index in range(date_count):
            values = rng.integers(1000, 3000, (band_count, side, side), np.int16)
            values[:, zoom(rng.random((side // 64,) * 2), 64, order=1) < 0.37] = NODATA
            day = date(2023, 1, 1) + timedelta(index * STEP_DAYS)
            with gdal.GetDriverByName("GTiff").Create(
                directory / f"scene_{day}.tif", side, side, band_count, gdal.GDT_Int16, [*options]
            ) as raster:
                raster.SetGeoTransform((500_000, 10, 0, 5_000_000, 0, -10))
                raster.GetRasterBand(1).SetNoDataValue(NODATA)
                raster.WriteArray(values if band_count > 1 else values[0])

    return sorted(get_cached_file(name, write_scenes).glob("*.tif"))


def time_numpy(paths: Sequence[Path], directory: Path) -> float:
    """Return the seconds of `numpy.nanmedian` in a block loop, on the crop."""
    start, rasters = get_processor_seconds(), [gdal.Open(path) for path in paths]
    driver = gdal.GetDriverByName("GTiff")
    with (
        driver.Create(directory / "numpy.tif", CROP_SIDE, CROP_SIDE, 1, gdal.GDT_Float32) as output,
        warnings.catch_warnings(action="ignore"),
    ):
        for row in range(0, CROP_SIDE, 256):
            blocks = [raster.ReadAsArray(0, row, CROP_SIDE, 256) for raster in rasters]
            values = np.array(blocks, np.float32)
            values[values == NODATA] = np.nan
            output.WriteArray(np.nanmedian(values, axis=0), 0, row)
    return get_processor_seconds() - start


def time_grass(paths: Sequence[Path], directory: Path) -> float:
    """Return the seconds of the median of `r.series`, on the crop."""
    session, names = Session(directory / "grass"), [f"date{n}" for n in range(len(paths))]
    for name, path in zip(names, paths, strict=True):
        crop = directory / "crop.tif"
        gdal.Translate(crop, path, srcWin=(0, 0, CROP_SIDE, CROP_SIDE)).Close()
        session.run("r.in.gdal", "-o", f"input={crop}", f"output={name}")
    session.run("g.region", f"raster={names[0]}")
    start = get_processor_seconds()
    session.run("r.series", f"input={','.join(names)}", "output=median", "method=median")
    return get_processor_seconds() - start


def print_task(
    name: str, paths: Sequence[Path], output: Path, peers: Sequence[tuple[str, float, int]]
) -> None:
    """Run an algorithm, and print a row for each peer's name, seconds and target ratio."""
    idle_megabytes = measure_idle().megabytes
    usage = run_command(name, paths, {"OUTPUT": output})
    seconds = usage.processor_seconds
    cells = [
        f"`{name}`, {len(paths)} dates",
        f"{seconds:.1f}",
        f"{usage.megabytes - idle_megabytes:.0f}",
    ]
    for peer, peer_seconds, target in peers:
        print_row(
            *cells, peer, f"{peer_seconds:.1f}", f"{peer_seconds / seconds:.1f}×", f"{target}×"
        )
    if not peers:
        print_row(*cells, "", "", "", "1,000 MB")


def main() -> None:
    scenes = get_scenes("series24-5504", (DATE_COUNT, 1, SIDE), ["TILED=YES"])
    deep_scenes = get_scenes("series100", (100, 10, 1024), COGS)
    print(describe_machine())
    print_heading(
        "Task", "Processor seconds", "MB above idle", "Peer", "Its seconds", "Ratio", "Target"
    )
    with create_scratch_directory() as scratch:
        directory, scale = Path(scratch), (SIDE / CROP_SIDE) ** 2
        for path in scenes:
            warm_cache(path)
        peers = [("`numpy.nanmedian`", scale * time_numpy(scenes, directory), 5)]
        try:
            peers.append(("GRASS `r.series`", scale * time_grass(scenes, directory), 2))
        except MissingPeer as error:
            print(error, file=sys.stderr)
        for name in ("composite", "timeseries"):
            print_task(name, scenes, directory / f"{name}.tif", peers)
        resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))
        for name in ("composite", "timeseries"):
            print_task(name, deep_scenes, directory / f"{name}.tif", [])
    print(NOTES)


if __name__ == "__main__":
    main()
