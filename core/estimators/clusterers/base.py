"""The base class of the unsupervised methods."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

import numpy as np

from ... import limits
from ...errors import ThematicaError
from ...kernels.kmeans import sum_by_group
from ...legend import MapClass, assign_colors
from ...parameters import define_parameter
from ..base import FitContext
from ..categorical import CategoricalEstimator
from ..scaling import fit_sample_scaler
from ..validation import validate_fit_option, validate_samples

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

ClustererT = TypeVar("ClustererT", bound="Clusterer")


def define_cluster_count_parameter(
    default: int, help: str, label: str = "Number of clusters"
) -> Any:
    """Return the dataclass field for CLUSTERS."""
    return define_parameter(
        "CLUSTERS",
        int,
        label,
        default,
        help,
        min_value=2,
        max_value=limits.MAX_CLASSES,
        advanced=False,
    )


@dataclass
class Clusterer(CategoricalEstimator):
    """A method that finds its classes in unlabeled samples.

    A subclass implements `_fit_clusters`, `build_inference_state` and `_compute_scores`. A fitted
    array with a row per cluster must name its first dimension `classes`, so that it is reordered.
    """

    # The advice in the error for a result of one cluster.
    single_cluster_hint: ClassVar[str] = "raise SAMPLE_SIZE if nearly all the pixels are alike"

    def fit(
        self: ClustererT, X: ArrayLike, y: None = None, *, scaling: str = "auto", seed: int = 0
    ) -> ClustererT:
        """Fit to band values, set `labels_` to their cluster indices, and return the clusterer.

        Args:
            X: (samples, bands) values in any units, without nodata. Constant bands are ignored.
            y: Ignored, as in scikit-learn.
            scaling: "auto", "none" or "standard", as for the algorithms' SCALING.
            seed: The random seed.

        Raises:
            ThematicaError: An argument is invalid, or only one cluster is found.
        """
        values = validate_samples(X)
        scaler = fit_sample_scaler(values, scaling, self)
        fit_context = FitContext(seed=validate_fit_option("seed", seed))
        self.labels_ = self.fit_features(scaler.transform_samples(values), fit_context).astype(int)
        self._finish_array_fit(np.arange(self.n_classes_), scaler, values.shape[1])
        return self

    def fit_predict(
        self, X: ArrayLike, y: None = None, *, scaling: str = "auto", seed: int = 0
    ) -> np.ndarray:
        """Call `fit`, and return the (samples,) cluster indices."""
        return self.fit(X, scaling=scaling, seed=seed).labels_

    def fit_features(self, X: np.ndarray, fit_context: FitContext | None = None) -> np.ndarray:
        """Fit to scaled (samples, features), and return their labels. No cluster is empty."""
        X, fit_context = np.asarray(X, np.float64), fit_context or FitContext()
        self._start_fit(X.shape[1])
        self.n_classes_ = self._fit_clusters(X, fit_context)
        labels = self._finalize_fit().predict_indices(X)
        self._select_clusters(self._order_clusters(X, labels))
        # After reordering, rounding may break a tie differently and leave a cluster empty.
        while len(nonempty := np.unique(labels := self.predict_indices(X))) < self.n_classes_:
            self._select_clusters(nonempty)
        if self.n_classes_ < 2:
            raise ThematicaError(
                f"{self.info.title} found only one cluster; {self.single_cluster_hint}."
            )
        fit_context.feedback.set_progress(1)
        return labels

    def build_legend(self) -> list[MapClass]:
        """Return a code, name and color for each cluster."""
        codes = range(1, self.n_classes_ + 1)
        return assign_colors([MapClass(code, f"Cluster {code}") for code in codes])

    def explain_missing_clusters(self) -> str:
        """Return the reason for fewer clusters than requested, or an empty string."""
        return ""

    def needs_standardization(self, units_differ: bool) -> bool:
        return units_differ

    def _fit_clusters(self, X: np.ndarray, fit_context: FitContext) -> int:
        """Set the fitted arrays, and return the number of clusters."""
        raise NotImplementedError

    def _order_clusters(self, X: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """Return the nonempty clusters by increasing brightness, for a reproducible numbering."""
        nonempty, sizes = np.unique(labels, return_counts=True)
        brightness = sum_by_group(labels, X, self.n_classes_)[nonempty].sum(axis=1) / sizes
        return nonempty[np.argsort(brightness, kind="stable")]

    def _select_clusters(self, cluster_indices: np.ndarray) -> None:
        for name, array in self.get_fitted_arrays().items():
            if array.layout.split()[1:2] == ["classes"]:
                setattr(self, name, getattr(self, name)[cluster_indices])
        self.n_classes_ = len(cluster_indices)
        self._finalize_fit()

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import Tags, TargetTags

        return Tags("clusterer", TargetTags(required=False))
