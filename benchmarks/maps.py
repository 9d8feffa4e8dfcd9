"""Accuracy of whole maps made from a few polygons or points, beside the plain forest."""

import csv
import logging
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from osgeo import gdal
from scipy import ndimage
from sklearn.ensemble import RandomForestClassifier

import thematica
from thematica.core.features.pretrained.files import is_encoder_available

from . import report
from .blocks import read_raster
from .paths import create_scratch_directory, find_public_file

NOTES = """
Cells are overall accuracy / macro F1 in per cent, on labelled pixels away from the training data,
from one seed. The plain forest is scikit-learn's, with 100 trees on the bands, and the majority
filter is 5 × 5. "Near boundaries" is the mean overall accuracy within two pixels of another class,
over the cases that have such pixels."""

# (rasters, training layer, output path) -> the map of class codes
Mapper = Callable[[list[Path], Path, Path], np.ndarray]


def map_with_forest(rasters: list[Path], training: Path, output: Path) -> np.ndarray:
    """Map as other tools do, on the plugin's training pixels and without its classifiers."""
    data = thematica.extract_samples(
        thematica.open_stack(rasters), training, class_field="id"
    )._data
    stack, training_set = data.stack, data.samples
    assert stack
    codes = np.array([map_class.code for map_class in training_set.classes])
    forest = RandomForestClassifier(100, random_state=0, n_jobs=-1)
    forest.fit(training_set.values, codes[training_set.labels])
    values, nodata_mask = stack.read_window(stack.grid.window)
    is_valid = np.ones(values.shape[1:], bool) if nodata_mask is None else ~nodata_mask.any(axis=0)
    labels = np.zeros(is_valid.shape, int)
    labels[is_valid] = forest.predict(values[:, is_valid].T)
    return labels


def map_with_classify(
    rasters: list[Path], training: Path, output: Path, **settings: str
) -> np.ndarray:
    parameters = {"INPUT": rasters, "TRAINING": training, "CLASS_FIELD": "id", "OUTPUT": output}
    thematica.run_algorithm("classify", feedback=None, **parameters, **settings)
    return read_raster(output)


def filter_majority(labels: np.ndarray) -> np.ndarray:
    codes = np.unique(labels[labels > 0])
    votes = [ndimage.uniform_filter((labels == code).astype(float), 5) for code in codes]
    return codes[np.argmax(votes, axis=0)]


def score_map(labels: np.ndarray, truth: np.ndarray) -> tuple[float, float, float]:
    """Return overall accuracy, macro F1 and accuracy near boundaries. `truth` is 0 if unknown."""
    is_known, is_correct = truth > 0, labels == truth
    lowest = ndimage.minimum_filter(np.where(is_known, truth, truth.max()), 5)
    is_near_boundary = is_known & (ndimage.maximum_filter(truth, 5) != lowest)
    f1_scores = [
        2 * is_correct[truth == code].sum() / ((labels == code)[is_known].sum() + count)
        for code, count in zip(*np.unique(truth[is_known], return_counts=True), strict=True)
    ]
    boundary_accuracy = is_correct[is_near_boundary].mean() if is_near_boundary.any() else np.nan
    return is_correct[is_known].mean(), float(np.mean(f1_scores)), boundary_accuracy


def format_scores(scores: np.ndarray) -> list[str]:
    return [f"{100 * accuracy:.1f} / {100 * f1:.1f}" for accuracy, f1, _ in scores]


def main() -> None:
    with find_public_file("cases/cases.csv").open(encoding="utf-8") as file:
        cases = {row["case"]: row["images"].split() for row in csv.DictReader(file)}
    parser = report.create_parser(__doc__, cases)
    parser.add_argument("--quick", action="store_true", help="leave out pretrained features")
    options = parser.parse_args()
    gdal.UseExceptions()
    logging.disable(logging.WARNING)
    mappers: dict[str, Mapper] = {"`classify`": map_with_classify}
    if not options.quick and is_encoder_available():
        mappers["`FEATURES=pretrained`"] = partial(map_with_classify, FEATURES="pretrained")
    report.print_heading("Case", "Plain forest", "With a majority filter", *mappers)
    all_scores = []
    for name in options.names:
        rasters = [find_public_file(image) for image in cases[name]]
        training = find_public_file(f"cases/{name}_training.gpkg")
        with create_scratch_directory() as directory:
            forest_map, *maps = (
                mapper(rasters, training, Path(directory, "map.tif"))
                for mapper in (map_with_forest, *mappers.values())
            )
        truth = read_raster(find_public_file(f"cases/{name}_test.tif"))
        maps = [forest_map, filter_majority(forest_map), *maps]
        all_scores.append(np.array([score_map(labels, truth) for labels in maps]))
        report.print_row(name, *format_scores(all_scores[-1]))
    means = np.nanmean(all_scores, axis=0)
    report.print_row("**Mean**", *format_scores(means))
    report.print_row("Near boundaries", *(f"{100 * accuracy:.1f}" for accuracy in means[:, 2]))
    errors = 1 - means[:, 0]
    report.print_row(
        "Error, of the plain forest's", *(f"{ratio:.0%}" for ratio in errors / errors[0])
    )
    print(NOTES)


if __name__ == "__main__":
    main()
