"""The parts that the benchmarks' command lines and Markdown tables share."""

import argparse
import os
import platform
import re
from collections.abc import Collection
from pathlib import Path

import numpy as np
import sklearn
from osgeo import gdal
from threadpoolctl import threadpool_info  # type: ignore[import-untyped]

from .blocks import read_raster
from .command import measure_idle

CORES = len(os.sched_getaffinity(0))


def create_parser(description: str | None, names: Collection[str]) -> argparse.ArgumentParser:
    def validate_name(name: str) -> str:
        if name not in names:
            raise argparse.ArgumentTypeError(f"{name} is not one of {', '.join(names)}")
        return name

    result = argparse.ArgumentParser(description=description)
    result.add_argument(
        "names",
        nargs="*",
        type=validate_name,
        default=list(names),
        help=f"any of {', '.join(names)}",
    )
    result.add_argument(
        "--scale", type=float, default=1, help="multiplies every size; try 0.01 for a quick run"
    )
    return result


def describe_machine() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    blas = ", ".join(
        f"{library['internal_api']} {library['version']} ({library.get('architecture')} kernel)"
        for library in threadpool_info()
        if library["user_api"] == "blas"
    )
    return (
        f"{model[1] if model else platform.machine()}, {CORES} cores, {memory / 1e9:.0f} GB; "
        f"{blas}, GDAL {gdal.__version__}, numpy {np.__version__}, "
        f"scikit-learn {sklearn.__version__}. "
        f"An idle `qgis_process` takes {measure_idle().seconds:.2f} s "
        f"and {measure_idle().megabytes:.0f} MB."
    )


def format_agreement(first: Path, second: Path, side: int) -> str:
    """The share of equal labels in two maps' upper left square."""
    return f"{np.mean(read_raster(first, side) == read_raster(second, side)):.4%}"


def print_heading(*columns: str) -> None:
    print()
    print_row(*columns)
    print_row(*["---"] * len(columns))


def print_row(*cells: str) -> None:
    print("|", " | ".join(cells), "|", flush=True)
