"""Times the dense predictors on a CUDA GPU beside two cores, and prints a Markdown table.

It needs torch and scikit-learn but not GDAL, so it works on arrays and is run by its path:
``python benchmarks/gpu.py``. Times include scaling the pixels and moving them both ways.
"""

import os
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np
import torch

from thematica.core.estimators.base import FitContext
from thematica.core.estimators.capabilities import SupportsDevice
from thematica.core.estimators.classifiers import CLASSIFIERS
from thematica.core.feedback import Feedback
from thematica.core.legend import MapClass
from thematica.core.model.predictor import Predictor, fit_predictor
from thematica.core.parameters import parse_parameters
from thematica.core.patches import PatchSource
from thematica.core.runtime.devices import DeviceOptions
from thematica.core.runtime.environment import build_engine_environment
from thematica.core.runtime.parallel import map_ordered, resolve_thread_count
from thematica.core.samples.training_set import TrainingSet

SIDE, CLASSES, SAMPLES, SECONDS = 724, 6, 1828, 4
METHODS = {
    "svm": {"C": 10, "GAMMA": 1 / 6},
    "pnn": {"SIGMA": 0.3},
    "rbfnetwork": {},
    "mlp": {},
    "cnn": {},
}


def make_scene() -> tuple[np.ndarray, TrainingSet]:
    """One block of six UInt16 bands, with overlapping classes in squares, and samples of it."""
    rng, (rows, cols) = np.random.default_rng(0), np.indices((SIDE, SIDE))
    truth = (rows // 40 + 2 * (cols // 40)) % CLASSES
    means = rng.normal(3000, 400, (6, CLASSES))
    image = rng.normal(means[:, truth], 400).astype(np.uint16)
    coordinates = rng.integers(40, SIDE - 40, (SAMPLES, 2))

    def read_patches(corners: np.ndarray, side: int, function: Callable[..., Any]) -> Iterator[Any]:
        nodata_mask = np.zeros((side, side), bool)
        return (function(image[:, i : i + side, j : j + side], nodata_mask) for i, j in corners)

    classes, indices = [MapClass(code, str(code)) for code in range(CLASSES)], np.arange(SAMPLES)
    return image, TrainingSet(
        classes,
        np.arange(CLASSES),
        image[:, coordinates[:, 0], coordinates[:, 1]].T,
        truth[coordinates[:, 0], coordinates[:, 1]],
        indices,
        indices,
        np.ones(SAMPLES),
        indices,
        [""] * CLASSES,
        PatchSource(coordinates, read_patches),
    )


def measure_throughput(
    predictor: Predictor, image: np.ndarray, threads: int
) -> tuple[float, np.ndarray]:
    """Million pixels a second, once warm, and the block's labels."""

    def predict_labels(_: int) -> np.ndarray:
        if predictor.halo:
            return predictor.classify_image(image, None, None, False).labels
        return predictor.classify_pixels(image.reshape(len(image), -1)).labels

    # Each thread's first blocks pay for its own CUDA handles.
    results, done = map_ordered(predict_labels, range(10**6), threads, Feedback()), 0
    *_, labels = islice(results, 3 * threads)
    start = time.perf_counter()
    while time.perf_counter() - start < SECONDS or done % threads:
        done += next(results).size > 0
    return done * len(labels) / (time.perf_counter() - start) / 1e6, labels


def main() -> None:
    DeviceOptions("cuda")
    (image, samples), cores = make_scene(), resolve_thread_count(0)
    print(f"{torch.cuda.get_device_name()}, {cores} cores, torch {torch.__version__}.\n")
    print(
        "| Method | Two cores, Mpx/s | GPU fed by two | Ratio | GPU fed by four | Ratio "
        "| Same labels | Training on two cores, s | With `DEVICE=cuda` |\n|" + " --- |" * 9
    )
    for method, settings in METHODS.items():
        seconds = {}
        for device in ("cuda", "cuda", "cpu"):
            start, classifier = time.perf_counter(), parse_parameters(CLASSIFIERS[method], settings)
            training = FitContext(thread_count=2, needs_probabilities=False, device=device)
            predictor = fit_predictor(classifier, samples, "auto", training)
            seconds[device] = f"{time.perf_counter() - start:.1f}" * (
                "torch" in classifier.info.required_packages
            )
        assert isinstance(classifier, SupportsDevice)
        slow, expected = measure_throughput(predictor, image, 2)
        assert isinstance(classifier, SupportsDevice)
        moved, cells = replace(predictor, classifier=classifier.to_device("cuda")), [f"{slow:.3g}"]
        for threads in (2, 4):
            fast, labels = measure_throughput(moved, image, threads)
            cells += [f"{fast:.3g}", f"{fast / slow:.0f}×"]
        cells += [f"{(labels == expected).mean():.4%}", seconds["cpu"], seconds["cuda"]]
        print(f"| `{method}` |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    if build_engine_environment() != dict(os.environ):
        os.execve(sys.executable, [sys.executable, __file__], build_engine_environment())
    main()
