"""Held-out accuracy, training time and mapping speed of every method at its defaults."""

import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from osgeo import ogr
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from thematica.core.estimators.classifiers import CLASSIFIERS
from thematica.core.feedback import Feedback
from thematica.core.jobs.job import Job
from thematica.core.jobs.run import run_job
from thematica.core.kernels.folds import build_folds
from thematica.core.pipeline.inputs import open_for_training
from thematica.core.pipeline.training_data import load_training_geometries
from thematica.core.samples.training_set import TrainingSet

from . import report, training
from .paths import create_scratch_directory, find_public_file
from .scenes import compute_side, get_landsat_scene

REFERENCE = "scikit-learn's 5 nearest neighbours"
NOTES = """
Accuracies are per cent. A scene with one layer is cross-validated in five folds of whole polygons;
the others are scored on their second layer. Training is on the North Carolina polygons, searches
included. Mapping is file to file. Neither time includes starting Python or importing packages."""
MAPPING_SECONDS = 2


@dataclass(frozen=True)
class Case:
    directory: str
    rasters: str
    training: str
    field: str
    validation: str = ""

    def build_inputs(self) -> dict[str, Any]:
        directory = find_public_file(self.directory)
        layers = {"TRAINING": self.training, "VALIDATION": self.validation}
        inputs = {
            key: read_geometries(directory / name, self.field)
            for key, name in layers.items()
            if name
        }
        return inputs | {
            "INPUT": [{"uri": str(path)} for path in sorted(directory.glob(self.rasters))]
        }


NC = "nc_landsat7", "lsat7_2000_?0.tif", "landsat96_polygons.shp", "id"
CASES = {
    "Amazon, Landsat 5": Case("amazon_landsat5", "*_B?.TIF", "training_polygons.gpkg", "class"),
    "Amazon, Sentinel-2": Case("amazon_sentinel2", "sen2.tif", "training_polygons.gpkg", "class"),
    "Chiapas": Case("chiapas_landsat7", "LE70220491999*.gtif", "training_data.shp", "class"),
    "North Carolina": Case(*NC),
    "North Carolina, points": Case(*NC, "landsat96_points.shp"),
    "Indian Pines": Case(
        "indian_pines", "indian_pines.tif", "labels.gpkg|fixed695_train", "id",
        "labels.gpkg|fixed695_test",
    ),
}  # fmt: skip


def read_geometries(path: Path, field: str) -> dict[str, Any]:
    """A layer as a job takes it. A layer's name may follow the path, after a bar."""
    file, _, name = str(path).partition("|")
    with ogr.Open(file) as source:
        return encode_layer(source.GetLayerByName(name) if name else source.GetLayer(), field)


def encode_layer(layer: ogr.Layer, field: str) -> dict[str, Any]:
    features = list(layer)
    return {
        "labels": {
            "layer": "",
            "class_field": field,
            "classes": [feature[field] for feature in features],
        },
        "shapes": [bytes(feature.GetGeometryRef().ExportToIsoWkb()).hex() for feature in features],
    }


def time_job(kind: str, inputs: dict[str, Any], outputs: dict[str, Path], **settings: Any) -> Any:
    """The job's overall accuracy, and its seconds."""
    paths, start = {name: str(path) for name, path in outputs.items()}, time.perf_counter()
    result = run_job({"kind": kind, "inputs": inputs, "settings": settings, "outputs": paths})
    return result.values["OVERALL_ACCURACY"], time.perf_counter() - start


def load_samples(inputs: dict[str, Any], layer: str) -> TrainingSet:
    job = Job("train", inputs, {}, {})
    imagery, geometries = (
        open_for_training(job.get_raster_sources("INPUT"), 1, Feedback()),
        job.get_geometries(layer),
    )
    if geometries is None:
        raise KeyError(layer)
    return load_training_geometries(geometries, imagery, 2, 0, 1, Feedback()).samples


def compute_reference_accuracy(inputs: dict[str, Any]) -> float:
    """On the same pixels and folds as the plugin's methods."""
    samples = load_samples(inputs, "TRAINING")
    pairs = [
        (samples.select_rows(a), samples.select_rows(b))
        for a, b in build_folds(samples.labels, samples.groups, 5)
    ]
    if "VALIDATION" in inputs:
        test = load_samples(inputs, "VALIDATION")
        pairs = [
            (
                samples,
                test.select_rows(
                    np.flatnonzero(~np.isin(test.sample_hashes, samples.sample_hashes))
                ),
            )
        ]

    def get_codes(sample_set: TrainingSet) -> np.ndarray:
        return np.array([map_class.code for map_class in sample_set.classes])[sample_set.labels]

    model = make_pipeline(StandardScaler(), KNeighborsClassifier(5))
    hits = [model.fit(a.values, get_codes(a)).predict(b.values) == get_codes(b) for a, b in pairs]
    return float(np.concatenate(hits).mean())


def measure_speeds(method: str, directory: Path, scale: float) -> tuple[str, str]:
    """Seconds to train, and million pixels mapped a second."""
    model, sizes = directory / "model.thm", [compute_side(scale * size) for size in (0.25, 4, 40)]
    inputs = {"INPUT": [{"uri": str(get_landsat_scene(sizes[0]).path)}]}
    training_inputs = inputs | {"TRAINING": read_geometries(training.get_polygons(), "id")}
    training_seconds = time_job(
        "train", training_inputs, {"OUTPUT_MODEL": model}, METHOD=method, FOLDS=0
    )[1]
    for side in sizes:
        mapping_inputs = {
            "INPUT": [{"uri": str(get_landsat_scene(side).path)}],
            "MODEL": str(model),
        }
        mapping_seconds = time_job("apply", mapping_inputs, {"OUTPUT": directory / "map.tif"})[1]
        if mapping_seconds > MAPPING_SECONDS / 2 and side > sizes[0]:
            break
    return f"{training_seconds:.2f}", f"{side**2 / 1e6 / mapping_seconds:.3g}"


def main() -> None:
    options = report.create_parser(__doc__, CLASSIFIERS).parse_args()
    cases = [case.build_inputs() for case in CASES.values()]
    print(report.describe_machine())
    report.print_heading("Method", *CASES, "Training, s", "Mapping, Mpx/s")
    report.print_row(
        REFERENCE,
        *(f"{100 * compute_reference_accuracy(inputs_of_case):.1f}" for inputs_of_case in cases),
        "",
        "",
    )
    for method in options.names:
        accuracies = [time_job("train", inputs, {}, METHOD=method)[0] for inputs in cases]
        with create_scratch_directory() as directory:
            times = measure_speeds(method, Path(directory), options.scale)
        report.print_row(
            f"`{method}`", *(f"{100 * accuracy:.1f}" for accuracy in accuracies), *times
        )
    print(NOTES)


if __name__ == "__main__":
    main()
