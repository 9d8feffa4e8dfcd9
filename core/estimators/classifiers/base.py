"""The base class of the supervised methods."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from ...errors import ThematicaError
from ...kernels.subsampling import subsample_by_class
from ..base import FitContext
from ..categorical import CategoricalEstimator
from ..scaling import fit_sample_scaler
from ..validation import encode_labels, validate_fit_option, validate_labels, validate_samples

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

ClassifierT = TypeVar("ClassifierT", bound="Classifier")


@dataclass
class Classifier(CategoricalEstimator):
    """A method that learns classes from labeled samples.

    A subclass implements `_fit`, `build_inference_state`, and `_compute_scores` or
    `predict_chunk`.
    """

    # scikit-learn before 1.6 reads this in place of `__sklearn_tags__`.
    _estimator_type = "classifier"

    def fit(
        self: ClassifierT,
        X: ArrayLike,
        y: ArrayLike,
        *,
        groups: ArrayLike | None = None,
        scaling: str = "auto",
        seed: int = 0,
        thread_count: int = 1,
    ) -> ClassifierT:
        """Fit to band values and labels, and return the classifier.

        Constant bands are ignored. More than `info.max_samples` samples are subsampled by class.

        Args:
            X: (samples, bands) values in any units, without nodata.
            y: (samples,) labels of any sortable type, such as strings or class codes.
            groups: (samples,) ids, such as of polygons. A parameter search keeps each in one fold.
            scaling: "auto", "none" or "standard", as for the algorithms' SCALING.
            seed: The random seed.
            thread_count: The number of threads. It does not change the result.

        Raises:
            ThematicaError: An argument is invalid, or a required package is missing.
        """
        from ...runtime.dependencies import require_packages

        values, info = validate_samples(X), self.info
        classes, class_indices = encode_labels(y, "y", len(values))
        if not 2 <= len(classes) <= info.max_classes:
            raise ThematicaError(
                f"y must have from 2 to {info.max_classes} classes; it has {len(classes)}."
            )
        group_indices = np.arange(len(values))
        if groups is not None:
            group_indices = encode_labels(groups, "groups", len(values))[1]
        seed = validate_fit_option("seed", seed)
        rows = subsample_by_class(class_indices, group_indices, info.max_samples, seed)
        fit_context = FitContext(
            groups=np.unique(group_indices[rows], return_inverse=True)[1],
            seed=seed,
            thread_count=validate_fit_option("thread_count", thread_count),
            class_names=[str(label) for label in classes],
        )
        values = values[rows]
        scaler = fit_sample_scaler(values, scaling, self)
        require_packages(info.required_packages, info.title, "train")
        self.fit_features(scaler.transform_samples(values), class_indices[rows], fit_context)
        self._finish_array_fit(classes, scaler, values.shape[1])
        return self

    def score(self, X: ArrayLike, y: ArrayLike) -> float:
        """Return the overall accuracy on (samples, bands) `X` with true labels `y`."""
        predicted = self.predict(X)
        return float(np.mean(predicted == validate_labels(y, "y", len(predicted))))

    def fit_features(
        self: ClassifierT, X: np.ndarray, y: np.ndarray, fit_context: FitContext | None = None
    ) -> ClassifierT:
        """Fit to scaled (samples, features) `X`. `y` must contain every class index from 0 up."""
        self._start_fit(X.shape[1])
        self.n_classes_ = int(y.max()) + 1
        self._fit(np.asarray(X, np.float64), y, fit_context or FitContext())
        return self._finalize_fit()

    def _fit(self, X: np.ndarray, y: np.ndarray, fit_context: FitContext) -> None:
        """Set the fitted arrays from float64 features and class indices."""
        raise NotImplementedError

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import ClassifierTags, Tags, TargetTags

        return Tags("classifier", TargetTags(required=True), classifier_tags=ClassifierTags())


def fit_on_fold(
    classifier: ClassifierT, X: np.ndarray, y: np.ndarray, train_indices: np.ndarray, seed: int = 0
) -> tuple[ClassifierT, np.ndarray]:
    """Fit to the rows `train_indices`; return the classifier and the classes of `y` in them."""
    fold_classes, fold_y = np.unique(y[train_indices], return_inverse=True)
    fit_context = FitContext(seed=seed, needs_probabilities=False)
    return classifier.fit_features(X[train_indices], fold_y, fit_context), fold_classes
