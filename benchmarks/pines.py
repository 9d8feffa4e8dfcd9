"""Accuracy on Indian Pines with spatial context, on the splits that papers use."""

import statistics
from pathlib import Path
from typing import Any

import numpy as np
from osgeo import gdal, ogr
from scipy.ndimage import distance_transform_edt, maximum_filter

from . import report
from .accuracy import encode_layer, time_job
from .blocks import read_raster
from .paths import create_scratch_directory, find_public_file

SEEDS, BUFFER = 5, 5
METHODS: dict[str, tuple[dict[str, str], tuple[float, ...]]] = {
    "svm": ({"METHOD": "svm"}, ()),
    "svm-mrf": ({"METHOD": "svm", "CONTEXT": "mrf"}, (91, 94, 92, 97)),
    "cnn": ({"METHOD": "cnn"}, (96, 98.7, 94, 97)),
}
COLUMNS = "`fixed695`", "10% at random", "`disjoint`", "`disjoint`, buffered"
NOTES = f"""
Overall accuracy in per cent: the mean and standard deviation over {SEEDS} seeds, which also draw
the random split. "Buffered" keeps the test pixels more than {BUFFER} pixels from any training
pixel. Seconds are for the slowest run, training and mapping, without importing packages."""


def split_labels(name: str, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Training and test labels, 0 where there is none."""
    if name != "random":
        first, second = (
            read_raster(find_public_file(f"indian_pines/{name}_{subset}.tif"))
            for subset in ("train", "test")
        )
        return first, second * (first == 0)
    truth, rng = read_raster(find_public_file("indian_pines/gt.tif")), np.random.default_rng(seed)
    training_mask = np.zeros(truth.shape, bool)
    for label in range(1, truth.max() + 1):
        class_pixels = np.flatnonzero(truth == label)
        training_mask.flat[
            rng.choice(class_pixels, round(len(class_pixels) / 10), replace=False)
        ] = True
    return truth * training_mask, truth * ~training_mask


def map_scene(labels: np.ndarray, settings: dict[str, Any]) -> tuple[np.ndarray, float]:
    """The map from these training labels, and its seconds. A field's pixels are one feature."""
    if not settings:
        nearest = distance_transform_edt(labels == 0, return_distances=False, return_indices=True)
        return labels[tuple(nearest)], 0
    inputs = {
        "INPUT": [{"uri": str(find_public_file("indian_pines/indian_pines.tif"))}],
        "TRAINING": convert_to_polygons(labels),
    }
    with create_scratch_directory() as directory:
        output = Path(directory, "map.tif")
        seconds = time_job("train", inputs, {"OUTPUT": output}, FOLDS=0, **settings)[1]
        return read_raster(output), seconds


def convert_to_polygons(labels: np.ndarray) -> dict[str, Any]:
    raster = gdal.GetDriverByName("MEM").Create("", *labels.shape[::-1])
    raster.SetGeoTransform((0, 1, 0, 0, 0, -1))
    raster.WriteArray(labels.astype(np.uint8))
    with gdal.GetDriverByName("MEM").Create("", 0, 0, 0, gdal.GDT_Unknown) as vectors:
        layer, band = vectors.CreateLayer("fields"), raster.GetRasterBand(1)
        layer.CreateField(ogr.FieldDefn("id", ogr.OFTInteger))
        gdal.Polygonize(band, band, layer, 0)
        return encode_layer(layer, "id")


def main() -> None:
    options = report.create_parser(__doc__, METHODS).parse_args()
    print(report.describe_machine())
    report.print_heading("Method", *COLUMNS, "Seconds")
    for method in ["", *options.names]:
        settings, targets = METHODS.get(method, ({}, ()))
        scores: list[list[float]] = [[] for _ in COLUMNS]
        slowest = 0.0
        for seed in range(SEEDS):
            for column, name in enumerate(("fixed695", "random", "disjoint")):
                train, test = split_labels(name, seed)
                labels, seconds = map_scene(train, settings and {**settings, "SEED": seed})
                scores[column].append(100 * (labels == test)[test > 0].mean())
                slowest = max(slowest, seconds)
            buffered_mask = (test > 0) & (maximum_filter(train, 2 * BUFFER + 1) == 0)
            scores[3].append(100 * (labels == test)[buffered_mask].mean())
        cells = (
            f"{statistics.mean(column_scores):.1f} ± {np.std(column_scores, ddof=1):.1f}"
            for column_scores in scores
        )
        title = f"`{method}`" if method else "Nearest training pixel's label, no imagery"
        report.print_row(title, *cells, f"{slowest:.0f}" * bool(method))
        if targets:
            report.print_row("target", *map(str, targets), "")
    print(NOTES)


if __name__ == "__main__":
    main()
