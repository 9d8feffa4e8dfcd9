"""What the plugin is timed against. A slow peer maps a crop, and its mapping time is scaled up."""

import itertools
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from sklearn.base import clone
from sklearn.neighbors import NearestCentroid
from threadpoolctl import threadpool_limits  # type: ignore[import-untyped]

from .blocks import TILE, list_windows, read_raster, write_map
from .scenes import MIN_SIDE, Scene, compute_side
from .training import read_samples


class MissingPeer(Exception):
    """The peer is not installed, so it is skipped."""


@dataclass(frozen=True)
class Trial:
    """The job that the plugin and each of its peers are given."""

    scene: Scene
    training: Path
    directory: Path
    threads: int
    scale: float

    def get_crop_size(self, megapixels: float) -> int:
        """The side of a crop of about this size, in an even number of whole tiles."""
        tiles = round(compute_side(megapixels * self.scale) / MIN_SIDE)
        return min(self.scene.side, tiles * MIN_SIDE)


@dataclass(frozen=True)
class Timing:
    training_seconds: float
    mapping_seconds: float
    side: int
    labels: Path | None = None
    """The peer's map, where it should match the plugin's."""

    def scale_to_scene(self, scene: Scene) -> float:
        return self.training_seconds + self.mapping_seconds * (scene.side / self.side) ** 2


class Peer(Protocol):
    @property
    def name(self) -> str: ...

    def run(self, trial: Trial) -> Timing: ...


@dataclass(frozen=True)
class Baseline:
    """A scikit-learn estimator's `predict` in a threaded block loop, with BLAS on one thread."""

    estimator: Any
    megapixels: float
    same_model: bool = True
    """False where the plugin's fit may differ by chance, so that labels are not compared."""
    name: str = "scikit-learn"

    def run(self, trial: Trial) -> Timing:
        side, output = trial.get_crop_size(self.megapixels), trial.directory / "baseline.tif"

        def label_block(block: np.ndarray) -> np.ndarray:
            return model.predict(block.reshape(len(block), -1).T).reshape(block.shape[1:])

        with threadpool_limits(1):
            start = time.perf_counter()
            model = clone(self.estimator).fit(*read_samples(trial.scene.path, trial.training))
            trained = time.perf_counter()
            write_map(trial.scene.path, side, label_block, output, trial.threads)
            mapped = time.perf_counter()
        return Timing(trained - start, mapped - trained, side, output if self.same_model else None)


class ReadAndWrite:
    """Reads the whole scene and writes tiles of a map made beforehand, which compress as one."""

    name = "reading and writing"

    def run(self, trial: Trial) -> Timing:
        scene = trial.scene
        model = NearestCentroid().fit(*read_samples(scene.path, trial.training))
        side = min(scene.side // TILE, 8) * TILE
        image = read_raster(scene.path, side)
        labels = model.predict(image.reshape(len(image), -1).T).reshape(side, side)
        tiles = itertools.cycle(
            [labels[y : y + h, x : x + w].copy() for x, y, w, h in list_windows(side)]
        )

        def label_block(block: np.ndarray) -> np.ndarray:
            return np.ascontiguousarray(next(tiles)[: block.shape[1], : block.shape[2]])

        start = time.perf_counter()
        write_map(scene.path, scene.side, label_block, trial.directory / "copy.tif", trial.threads)
        return Timing(0, time.perf_counter() - start, scene.side)
