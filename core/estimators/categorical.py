"""Prediction of a class index for each pixel, which classifiers and clusterers share."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from ..errors import ThematicaError
from ..kernels.array_api import get_array_module, to_device, to_numpy
from ..kernels.scores import apply_softmax, compute_argmax
from ..prediction import Prediction
from .base import Estimator
from .scaling import Scaler
from .validation import validate_samples

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

# A GPU is fastest with chunks this many times the size that fits a CPU cache.
_GPU_CHUNK_FACTOR = 128


@dataclass
class CategoricalEstimator(Estimator):
    """An estimator that assigns each pixel to one of `n_classes_` classes.

    A subclass implements `_compute_scores`, or `predict_chunk` if its decision is not simply the
    highest score.

    There are two levels. `fit_features`, `classify_pixels` and `predict_indices` work on scaled
    features and class indices, without validation; the raster pipeline calls them. `fit`, `predict`
    and `predict_proba` wrap them for band values and arbitrary labels, as in scikit-learn.

    Attributes:
        classes_: After `fit`, the sorted (classes,) labels.
        scaler_: After `fit`, the transform from band values to features.
        n_features_in_: After `fit`, the number of columns of `X`.
    """

    n_classes_ = 0

    def predict(self, X: ArrayLike, *, unclassified_label: Any = None) -> np.ndarray:
        """Return the (samples,) labels, from `classes_`, of (samples, bands) band values.

        A sample that the method rejects, such as by `reject_chi2`, gets `unclassified_label`. If
        that is not of the labels' type, the result then has dtype object.
        """
        class_indices = self._classify_samples(X, return_probabilities=False).labels
        labels = self.classes_
        if (class_indices == len(labels)).any():
            fill_label = np.array([unclassified_label])
            is_same_type = (fill_label.dtype.kind == "U") == (labels.dtype.kind == "U")
            labels = np.concatenate([labels, fill_label], dtype=None if is_same_type else object)
        return labels[class_indices]

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """Return float32 (samples, classes) probabilities, in the order of `classes_`.

        A sample that cannot be scored, such as a zero spectrum under the spectral angle, is NaN.
        """
        return np.asarray(self._classify_samples(X, return_probabilities=True).probabilities).T

    def predict_indices(self, features: np.ndarray) -> np.ndarray:
        """Return the class indices of (samples, features); `n_classes_` means unclassified."""
        return self.classify_pixels(features.T).labels

    def classify_pixels(
        self,
        values: np.ndarray,
        class_weights: np.ndarray | None = None,
        return_probabilities: bool = False,
        fill_features: Callable[[np.ndarray, np.ndarray], None] = np.copyto,
    ) -> Prediction:
        """Classify valid (bands, pixels) `values`, in chunks that fit the CPU cache.

        Args:
            class_weights: (classes,) factors for the probabilities.
            fill_features: Called as `fill_features(features, values)` to write a chunk's float32
                features.
        """
        pixel_count = values.shape[1]
        prediction = self.allocate_prediction(self.n_classes_, (pixel_count,), return_probabilities)
        device = self._get_device()
        is_padded = self.info.pads_chunks and device is None

        def predict_chunks(chunk_size: int) -> None:
            chunk = None
            for start in range(0, pixel_count, chunk_size):
                columns = slice(start, start + chunk_size)
                length = min(chunk_size, pixel_count - start)
                if chunk is None or (length < chunk_size and not is_padded):
                    width = chunk_size if is_padded else length
                    chunk = np.ones((self.n_bands_ + 1, width), np.float32)
                fill_features(chunk[:-1, :length], values[:, columns])
                chunk_prediction = self.predict_chunk(
                    to_device(chunk, device), class_weights, return_probabilities
                )
                for output, chunk_output in zip(prediction, chunk_prediction, strict=True):
                    if output is not None and chunk_output is not None:
                        output[..., columns] = to_numpy(chunk_output)[..., :length]

        with np.errstate(all="ignore"):
            self._run_in_batches(predict_chunks, self.get_chunk_size(), _GPU_CHUNK_FACTOR)
        return prediction

    def allocate_prediction(
        self, class_count: int, shape: tuple[int, ...], return_probabilities: bool
    ) -> Prediction:
        """Return uninitialized arrays for the results of pixels that have `shape`."""
        has_reliability = return_probabilities and self.info.measures_reliability
        return Prediction(
            np.empty(shape, np.uint16),
            np.empty((class_count, *shape), np.float32) if return_probabilities else None,
            np.empty(shape, np.float32) if has_reliability else None,
        )

    def get_chunk_size(self) -> int:
        """Return the number of pixels that `predict_chunk` receives at a time."""
        return compute_chunk_size(self.n_bands_ + 2 * self.n_classes_)

    def set_state(self, state: Mapping[str, np.ndarray], sizes: Mapping[str, int]) -> None:
        self.n_classes_ = sizes["classes"]
        super().set_state(state, sizes)

    def _compute_scores(self, pixels: np.ndarray) -> np.ndarray:
        """Return (classes, n) log-probabilities, up to a constant for each pixel."""
        raise NotImplementedError

    def predict_chunk(
        self, pixels: np.ndarray, class_weights: np.ndarray | None, return_probabilities: bool
    ) -> Prediction:
        """Classify float32 (bands + 1, n) `pixels`, whose last row is 1 for a bias term."""
        scores = self._compute_scores(pixels)
        return predict_from_scores(scores, class_weights, return_probabilities)

    def compute_chunk_probabilities(self, pixels: np.ndarray) -> np.ndarray:
        """Return only the probabilities of `predict_chunk`, where the scores determine them."""
        return np.asarray(apply_softmax(self._compute_scores(pixels)))

    def _get_device(self) -> str | None:
        """Return the torch device that predicts, or None for numpy. See `SupportsDevice`."""
        return None

    def _run_in_batches(
        self, function: Callable[[int], None], chunk_size: int, gpu_factor: int
    ) -> None:
        """Call `function(chunk_size)`. `SupportsDevice` scales the size by `gpu_factor`."""
        function(chunk_size)

    def _start_fit(self, band_count: int) -> None:
        """Record the number of features, and discard what an earlier `fit` added."""
        self.n_bands_ = band_count
        for name in ("classes_", "scaler_", "n_features_in_"):
            vars(self).pop(name, None)

    def _finish_array_fit(self, classes: np.ndarray, scaler: Scaler, column_count: int) -> None:
        self.classes_, self.scaler_, self.n_features_in_ = classes, scaler, column_count

    def _classify_samples(self, X: ArrayLike, return_probabilities: bool) -> Prediction:
        if not self.__sklearn_is_fitted__():
            raise ThematicaError(f"This {type(self).__name__} is not fitted; call fit first.")
        values = validate_samples(X, band_count=self.n_features_in_).T
        return self.classify_pixels(values, None, return_probabilities, self.scaler_.fill_features)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "scaler_")


def predict_from_scores(
    scores: Any, class_weights: np.ndarray | None, return_probabilities: bool
) -> Prediction:
    """Apply the Bayes decision rule to (classes, n) log-probabilities, overwriting `scores`."""
    if class_weights is not None:
        device = None if get_array_module(scores) is np else scores.device
        scores += to_device(np.log(class_weights, dtype=np.float32)[:, None], device)
    return Prediction(
        compute_argmax(scores), apply_softmax(scores) if return_probabilities else None
    )


def get_class_slices(class_indices: np.ndarray, class_count: int) -> list[slice]:
    """Return the slice of each class in sorted `class_indices`, which must contain every class."""
    steps = np.diff(class_indices.astype(np.int64), prepend=-1, append=class_count)
    if not (np.isin(steps, (0, 1)).all() and steps[0] and steps[-1]):
        raise ValueError(f"class_indices must be sorted and cover 0 to {class_count - 1}")
    bounds = np.flatnonzero(steps).tolist()
    return list(map(slice, bounds[:-1], bounds[1:]))


def compute_chunk_size(row_count: int) -> int:
    """Return the number of pixels for which `row_count` float32 rows about fit a core's cache.

    Smaller chunks would fit better, but threads would then contend for the GIL.
    """
    return max(256, (1 << 19) // row_count // 256 * 256)
