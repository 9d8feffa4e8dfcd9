"""Measures accuracy on two real time series, and prints Markdown tables."""

import csv
from pathlib import Path
from typing import Any

import numpy as np
from osgeo import gdal

import thematica

from .paths import create_scratch_directory, find_public_file
from .report import print_heading, print_row

METHODS = "randomforest", "ensemble", "classify"
MISSING_FRACTION = 0.3
NOTES = """
Mato Grosso is 1,837 MODIS series of four variables and 23 dates, in five folds by location. The
ensemble's temporal members were chosen among nine combinations on these same series, so its figures
are slightly optimistic.
Slovenia is Sentinel-2 NDVI, scored on pixels away from the training areas. It spans three
years, so its partly cloudy dates are no features, and the two maps are the same."""


def write_gappy_table(source: Path, target: Path) -> None:
    """Copy the table with the cells of a random fraction of each row's dates empty."""
    with source.open(newline="") as file:
        header, *rows = csv.reader(file)
    first_index, date_count = header.index("NDVI_01"), sum(name[:5] == "NDVI_" for name in header)
    is_missing = np.random.default_rng(0).random((len(rows), date_count)) < MISSING_FRACTION
    cells = np.array(rows, object)
    cells[:, first_index:][np.tile(is_missing, (len(header) - first_index) // date_count)] = ""
    with target.open("w", newline="") as file:
        csv.writer(file).writerows([header, *cells])


def print_table_accuracy(directory: Path) -> None:
    table = find_public_file("matogrosso_modis/samples.csv")
    write_gappy_table(table, directory / "gappy.csv")
    print_heading("Mato Grosso", *(f"`{method}`" for method in METHODS), "Target")
    for name, path, target in (
        ("All dates", table, 97.5),
        ("30% of dates missing", directory / "gappy.csv", 96),
    ):
        results = (
            thematica.run_algorithm(method, SAMPLES=path, OUTPUT_MODEL=directory / "model.thm")
            for method in METHODS
        )
        print_row(
            name, *(f"{100 * result['OVERALL_ACCURACY']:.1f}" for result in results), str(target)
        )


def print_map_accuracy(directory: Path) -> None:
    scene, output = find_public_file("slovenia_ndvi"), directory / "map.tif"
    cloudy_inputs = {
        "INPUT": sorted(scene.glob("dates/*.tif")),
        "QUALITY": sorted(scene.glob("clouds/*.tif")),
    }
    print_heading(
        "Slovenia", "Method", "29 clear dates", "68 cloudy dates", "Their unmapped pixels"
    )
    for case in ("polygons", "points"):
        reference = gdal.Open(find_public_file(f"cases/slovenia_{case}_test.tif")).ReadAsArray()
        training = find_public_file(f"cases/slovenia_{case}_training.gpkg")
        for method in METHODS:
            accuracies = []
            for inputs in ({"INPUT": scene / "image.tif"}, cloudy_inputs):
                settings: dict[str, Any] = {} if method == "classify" else {"FOLDS": 0}
                thematica.run_algorithm(
                    method, TRAINING=training, CLASS_FIELD="id", OUTPUT=output, **inputs, **settings
                )
                with gdal.Open(output) as raster:
                    codes, nodata = raster.ReadAsArray(), raster.GetRasterBand(1).GetNoDataValue()
                accuracies.append(f"{100 * np.mean((codes == reference)[reference > 0]):.1f}")
            print_row(f"Training {case}", f"`{method}`", *accuracies, str((codes == nodata).sum()))


if __name__ == "__main__":
    with create_scratch_directory() as scratch:
        print_table_accuracy(Path(scratch))
        print_map_accuracy(Path(scratch))
    print(NOTES)
