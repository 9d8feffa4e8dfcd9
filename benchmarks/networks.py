"""Peers for the PNN and the CNN, which no library has as one estimator."""

import time
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from sklearn.base import BaseEstimator
from sklearn.neighbors import KernelDensity

from thematica.core.estimators.classifiers.cnn import ConvolutionalNetwork
from thematica.core.estimators.networks import cnn_forward

from .blocks import read_raster, write_map
from .peers import Timing, Trial

_BATCH = 64


class Densities(BaseEstimator):
    """Each class's kernel density, times its share of the samples."""

    def __init__(self, bandwidth: float) -> None:
        self.bandwidth = bandwidth

    def fit(self, X: np.ndarray, y: np.ndarray) -> "Densities":
        self.classes_, self.counts_ = np.unique(y, return_counts=True)
        self.densities_ = [
            KernelDensity(bandwidth=self.bandwidth).fit(X[y == k]) for k in self.classes_
        ]
        return self

    def predict(self, X: np.ndarray) -> Any:
        scores = np.array([density.score_samples(X) for density in self.densities_]).T
        return self.classes_[(scores + np.log(self.counts_)).argmax(axis=1)]


@dataclass(frozen=True)
class PatchByPatch:
    """The default network on batches of windows. Its weights are random, and training is free."""

    megapixels: float
    name: str = "the same network, patch by patch"

    def run(self, trial: Trial) -> Timing:
        side, network = trial.get_crop_size(self.megapixels), ConvolutionalNetwork()
        network.n_classes_ = 6
        layout = network.build_layout(True, len(read_raster(trial.scene.path, 1)))
        weights = np.random.default_rng(0).normal(0, 0.1, layout.parameter_count).astype(np.float32)
        margin, window = [(layout.radius,) * 2] * 2, (2 * layout.radius + 1,) * 2
        torch.set_num_threads(1)

        def label_block(block: np.ndarray) -> np.ndarray:
            image = np.pad(block.transpose(1, 2, 0) / np.float32(4000), [*margin, (0, 0)], "edge")
            rows = sliding_window_view(image, window, (0, 1)).transpose(0, 1, 3, 4, 2)
            batches = (
                row[start_index : start_index + _BATCH]
                for row in rows
                for start_index in range(0, len(row), _BATCH)
            )
            scores = [
                cnn_forward.compute_network_scores(layout, weights, batch.copy())
                for batch in batches
            ]
            return np.hstack(scores).argmax(axis=0).reshape(block.shape[1:])

        start = time.perf_counter()
        write_map(
            trial.scene.path, side, label_block, trial.directory / "patches.tif", trial.threads
        )
        return Timing(0, time.perf_counter() - start, side)
