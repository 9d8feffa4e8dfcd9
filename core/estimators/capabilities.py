"""Optional capabilities. An estimator inherits those it has; callers test with `isinstance`."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from copy import copy
from typing import TypeVar

import numpy as np

from ..runtime.devices import retry_on_out_of_memory
from .base import Estimator, FitContext
from .categorical import CategoricalEstimator

PartialFitT = TypeVar("PartialFitT", bound="SupportsPartialFit")
DeviceT = TypeVar("DeviceT", bound="SupportsDevice")


class SupportsPartialFit(CategoricalEstimator, ABC):
    """Learns further samples without the earlier ones."""

    def partial_fit_features(
        self: PartialFitT, X: np.ndarray, y: np.ndarray, fit_context: FitContext | None = None
    ) -> PartialFitT:
        """Learn (samples, features) `X`. `y` may omit known class indices and add the next ones."""
        self.n_classes_ = max(self.n_classes_, int(y.max()) + 1)
        self._partial_fit(np.asarray(X, np.float64), y, fit_context or FitContext())
        return self._finalize_fit()

    @abstractmethod
    def _partial_fit(self, X: np.ndarray, y: np.ndarray, fit_context: FitContext) -> None:
        """Replace the fitted arrays. Do not modify them in place: a shallow copy may share them."""


class SupportsDevice(CategoricalEstimator, ABC):
    """Predicts on a GPU. Its `build_inference_state` puts the arrays on `device_`."""

    device_: str | None = None
    _device_batch_size = 0

    @abstractmethod
    def estimate_flops(self) -> float:
        """Return the floating-point operations per pixel that a GPU would take over."""

    def to_device(self: DeviceT, device: str) -> DeviceT:
        """Return a fitted copy that predicts on the torch device `device`."""
        estimator = copy(self)
        estimator.device_ = device
        estimator.build_inference_state()
        return estimator

    def _get_device(self) -> str | None:
        return self.device_

    def _run_in_batches(
        self, function: Callable[[int], None], chunk_size: int, gpu_factor: int
    ) -> None:
        """Call `function(chunk_size)`; on a GPU, with up to `gpu_factor` times that size."""
        if self.device_ is None:
            function(chunk_size)
        else:
            self._device_batch_size = retry_on_out_of_memory(
                function, self._device_batch_size or chunk_size * gpu_factor, min(chunk_size, 32)
            )[1]


class SupportsSpatialPrediction(ABC):
    """May classify a pixel from a window around it."""

    @property
    @abstractmethod
    def radius(self) -> int:
        """The fitted window's radius in pixels. If above 0, use `compute_image_scores`."""

    @property
    @abstractmethod
    def halo(self) -> int:
        """The margin in pixels that `compute_image_scores` reads around the scored pixels."""

    @abstractmethod
    def compute_image_scores(
        self,
        read_features: Callable[[slice, slice], tuple[np.ndarray, np.ndarray]],
        requested_mask: np.ndarray,
    ) -> np.ndarray:
        """Return (classes, height, width) log-probabilities, valid where `requested_mask` is true.

        `read_features(rows, columns)` slices the image including its halo, and returns the
        (features, height, width) array and its nodata mask.
        """


class SupportsHyperplanes(ABC):
    """May be a linear classifier, for which there is a faster prediction kernel."""

    @abstractmethod
    def get_hyperplanes(self) -> np.ndarray | None:
        """Return (classes, features + 1) functions whose argmax is the label; None if nonlinear."""


class SupportsRuleExport(ABC):
    """Is a single tree of thresholds, which can be written in the rule language."""

    @abstractmethod
    def get_leaf_scores(self) -> np.ndarray:
        """Return the (classes, leaves) log-probabilities."""

    @abstractmethod
    def export_rules(
        self, format_condition: Callable[[int, float], str], leaf_outcomes: Sequence[str]
    ) -> str:
        """Return the rules. `format_condition(feature, threshold)` formats a `<=` test."""


class SupportsCovariances(ABC):
    """Reports its covariance matrices."""

    @abstractmethod
    def get_covariances(self) -> list[tuple[int | None, np.ndarray]]:
        """Return (class index, matrix) pairs. The index is None for a pooled covariance."""


class SupportsFeatureImportances(ABC):
    """Reports the importance of each feature."""

    @abstractmethod
    def get_feature_importances(self) -> np.ndarray:
        """Return (features,) fractions that sum to 1, or zeros if no feature is used."""


class SupportsLearningCurve(ABC):
    """Reports its error rate during training."""

    @abstractmethod
    def get_learning_curve(self) -> np.ndarray:
        """Return rows of epoch, training error rate and, if measured, held-out error rate."""


def get_fitted_radius(estimator: Estimator) -> int:
    """Return the window radius of a fitted estimator, in pixels; 0 for a per-pixel method."""
    return estimator.radius if isinstance(estimator, SupportsSpatialPrediction) else 0
