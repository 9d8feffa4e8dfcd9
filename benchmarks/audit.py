"""How often the training audit finds planted faults, and how often it raises a false alarm."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
from osgeo import gdal

from thematica.core.audit.checks import TrainingAudit, audit_training_set
from thematica.core.audit.separability import classify_separability
from thematica.core.feedback import Feedback
from thematica.core.jobs.job import Job
from thematica.core.pipeline.inputs import open_for_training
from thematica.core.pipeline.novelty_scan import scan_novelty
from thematica.core.pipeline.training_data import load_training_geometries
from thematica.core.samples.training_set import TrainingSet

from . import report
from .accuracy import CASES, NC, Case
from .blocks import read_raster
from .paths import find_public_file, get_cached_file

SCENES = {
    "landsat5": ("Amazon, Landsat 5", CASES["Amazon, Landsat 5"]),
    "sentinel2": ("Amazon, Sentinel-2", CASES["Amazon, Sentinel-2"]),
    "chiapas": ("Chiapas", CASES["Chiapas"]),
    "carolina": ("North Carolina", Case(*NC)),
    "carolina-points": ("North Carolina, points", Case(*NC[:2], "landsat96_points.shp", "id")),
    "pines": ("Indian Pines", CASES["Indian Pines"]),
    "pines-labelled": ("Indian Pines, labelled ground only", CASES["Indian Pines"]),
    "pines-fields": (
        "Indian Pines, whole fields",
        Case("indian_pines", "indian_pines.tif", "labels.gpkg|gt", "id"),
    ),
}
FAULT_COUNT = 20
NOTES = """
In brackets are the cases whose classes are well separable: a Jeffries-Matusita distance of 1.9 or
more. A swap is found if that feature is a suspect. A merge is found if its class is to be split,
with most of each part on its own side. A class left out is found if reported patches hold a
quarter of its training pixels, and marked if most of those have an unfamiliarity over 1. Only
problems count, and advice does not."""


def get_labeled_subscene() -> Path:
    """Indian Pines with nodata on the half that has no label, so that no class is missing."""

    def write_file(path: Path) -> None:
        scene, truth = (
            find_public_file(f"indian_pines/{name}.tif") for name in ("indian_pines", "gt")
        )
        with gdal.Translate(path, scene, noData=0) as copy:
            copy.WriteArray(read_raster(scene) * (read_raster(truth) > 0))

    return get_cached_file("pines-labelled.tif", write_file)


def relabel_samples(samples: TrainingSet, labels: np.ndarray) -> TrainingSet:
    return replace(samples, subclass_labels=labels).select_subset(np.arange(len(labels)))


def sample_cases(cases: list[Any], count: int) -> Iterator[Any]:
    return (cases[index] for index in np.random.default_rng(0).permutation(len(cases))[:count])


def format_detection_rate(outcomes: list[tuple[Any, Any]]) -> str:
    """From whether each fault was found, and the separability of its classes."""
    separable_outcomes = [
        is_detected
        for is_detected, distance in outcomes
        if classify_separability(distance) == "good"
    ]
    detected_count = sum(is_detected for is_detected, _ in outcomes)
    return f"{detected_count}/{len(outcomes)} ({sum(separable_outcomes)}/{len(separable_outcomes)})"


def measure_detection(inputs: dict[str, Any], count: int) -> list[str]:
    job = Job("audit", inputs, {}, {})
    imagery, areas = (
        open_for_training(job.get_raster_sources("INPUT"), 1, Feedback()),
        job.get_geometries("TRAINING"),
    )
    if areas is None:
        raise KeyError("TRAINING")
    samples = load_training_geometries(areas, imagery, 2, 0, 1, Feedback()).samples
    coordinates = (
        samples.patch_source.coordinates if samples.patch_source else np.empty((0, 2), int)
    )
    labels, classes = samples.labels, range(len(samples.classes))
    truth = dict(zip(samples.feature_ids.tolist(), labels.tolist(), strict=True))

    def run_audit(altered: TrainingSet) -> TrainingAudit:
        return audit_training_set(altered, imagery.pixel_sample, 0)

    clean = run_audit(samples)
    distances = clean.separability.jeffries_matusita + 2 * np.eye(len(classes))

    swapped, false_suspect_count = [], 0
    swaps = [
        (feature, new_label)
        for feature in truth
        for new_label in classes
        if new_label != truth[feature]
    ]
    for feature, new_label in sample_cases(swaps, count):
        altered = relabel_samples(
            samples, np.where(samples.feature_ids == feature, new_label, labels)
        )
        suspects = {item.feature_index for item in run_audit(altered).suspects}
        swapped.append((feature in suspects, distances[truth[feature], new_label]))
        false_suspect_count += len(suspects - {feature})

    merged = []
    for first_class, removed_class in sample_cases(list(combinations(classes, 2)), count):
        result = run_audit(
            relabel_samples(samples, np.where(labels == removed_class, first_class, labels))
        )
        sides = [
            item.compute_minority_mask(result.X)
            for item in result.bimodal_splits
            if item.subclass_index == first_class and item.is_severe
        ]
        side_flags = [
            [side[labels == item].mean() > 0.5 for item in (first_class, removed_class)]
            for side in sides
        ]
        merged.append(
            (
                any(first != second for first, second in side_flags),
                distances[first_class, removed_class],
            )
        )

    missed, marked = [], []
    for removed_class in sample_cases(list(classes), count):
        result = run_audit(samples.select_subset(np.flatnonzero(labels != removed_class)))
        scan = scan_novelty(imagery.stack, result, 0, 1, Feedback())
        class_cells, reported = (
            tuple((coordinates[labels == removed_class] // scan.step).T),
            scan.scores < 0,
        )
        for cluster in scan.clusters:
            reported[tuple(scan.valid_cells[cluster.member_indices].T)] |= cluster.is_missing_class
        missed.append((reported[class_cells].mean() >= 0.25, distances[removed_class].min()))
        marked.append((np.mean(scan.scores[class_cells] > 1) > 0.5, distances[removed_class].min()))

    clusters = scan_novelty(imagery.stack, clean, 0, 1, Feedback()).clusters
    splits = sum(item.is_severe for item in clean.bimodal_splits)
    return [
        format_detection_rate(swapped),
        f"{false_suspect_count / len(swapped) / (len(truth) - 1):.1%}",
        format_detection_rate(merged),
        format_detection_rate(missed),
        format_detection_rate(marked),
        f"{len(clean.suspects)}/{len(truth)}",
        f"{splits}/{len(classes)}",
        f"{sum(cluster.fraction for cluster in clusters if cluster.is_missing_class):.1%}",
    ]


def main() -> None:
    options = report.create_parser(__doc__, SCENES).parse_args()
    report.print_heading(
        "Scene",
        "Swap found",
        "Other features accused",
        "Merge found",
        "Left-out class found",
        "Left-out class marked",
        "Unaltered: suspects",
        "Unaltered: classes to split",
        "Unaltered: image reported as missed",
    )
    for name in options.names:
        title, case = SCENES[name]
        inputs = case.build_inputs()
        if name == "pines-labelled":
            inputs["INPUT"] = [{"uri": str(get_labeled_subscene())}]
        report.print_row(
            title, *measure_detection(inputs, max(1, round(FAULT_COUNT * options.scale)))
        )
    print(NOTES)


if __name__ == "__main__":
    main()
