"""The polynomial classifier (Schürmann 1996).

With v(x) the monomials of the bands up to some degree, the weights A that bring A v(x) nearest to
the class indicators t solve E[v v'] A' = E[v t']. Both sides are sums over samples, so further
samples are simply added.
"""

from __future__ import annotations

from dataclasses import dataclass
from math import comb

import numpy as np

from ...kernels.scores import to_augmented_pixels
from ...parameters import define_parameter
from ..base import EstimatorInfo, FitContext, FittedArray
from ..capabilities import SupportsPartialFit
from ..categorical import compute_chunk_size
from ..covariance import estimate_pooled_covariance, pad_with_zeros
from ..least_squares import encode_one_hot, solve_ridge, to_log_probabilities
from .base import Classifier

_MAX_TERMS = 1000
_SAMPLES_PER_TERM = 3
_RIDGE = 1e-7
_BATCH_SIZE = 4096


@dataclass
class Polynomial(SupportsPartialFit, Classifier):
    """A least-squares polynomial of `degree` for each class's indicator."""

    info = EstimatorInfo(
        id="polynomial",
        title="Polynomial classifier",
        group="Statistical",
        help=(
            "Fits each class's probability as a polynomial of the bands, by least squares and in "
            "one step. Where the polynomial would have too many terms, the bands are first reduced "
            "to the components that tell most. It is unreliable far from the training pixels."
        ),
        tags=("least squares", "regression", "monomials", "quadratic", "bayes"),
        learns_priors=True,
    )

    center_ = FittedArray("centre_", "float64 bands")
    axes_ = FittedArray("axes_", "float64 components bands")
    gram_ = FittedArray("gram_", "float64 terms terms")
    cross_products_ = FittedArray("cross_", "float64 classes terms")
    weights_ = FittedArray("weights_", "float64 classes terms")

    degree: int = define_parameter(
        "DEGREE",
        int,
        "Degree",
        2,
        "1 gives flat class boundaries, 2 quadrics, and more follow finer detail.",
        min_value=1,
        max_value=6,
        advanced=False,
    )
    max_components: int | None = define_parameter(
        "COMPONENTS",
        int,
        "Most components",
        None,
        f"Left unset, as many as give at most {_MAX_TERMS:,} terms, with {_SAMPLES_PER_TERM} "
        "training pixels for each.",
        min_value=1,
        max_value=_MAX_TERMS,
    )

    def _fit(self, X: np.ndarray, y: np.ndarray, fit_context: FitContext) -> None:
        self.center_ = X.mean(axis=0)
        self.axes_ = _fit_projection(X - self.center_, y, self._get_component_limit(len(y)))
        term_count = comb(len(self.axes_) + self.degree, self.degree)
        if len(self.axes_) < self.n_bands_:
            fit_context.feedback.log_info(
                f"The {self.n_bands_} bands were reduced to {len(self.axes_)} components, which "
                f"give {term_count} terms."
            )
        self.gram_, self.cross_products_ = (
            np.zeros((term_count, term_count)),
            np.zeros((0, term_count)),
        )
        self._partial_fit(X, y, fit_context)

    def _get_component_limit(self, sample_count: int) -> int:
        def get_max_components(max_terms: float) -> int:
            counts = range(1, self.n_bands_ + 1)
            return sum(comb(count + self.degree, self.degree) <= max_terms for count in counts)

        supported = max(1, get_max_components(sample_count / _SAMPLES_PER_TERM))
        return min(self.max_components or supported, get_max_components(_MAX_TERMS))

    def _partial_fit(self, X: np.ndarray, y: np.ndarray, fit_context: FitContext) -> None:
        self.gram_, self.cross_products_ = (
            self.gram_.copy(),
            pad_with_zeros(self.cross_products_, self.n_classes_),
        )
        for start in range(0, len(y), _BATCH_SIZE):
            batch = slice(start, start + _BATCH_SIZE)
            terms = compute_monomials(self.axes_ @ (X[batch] - self.center_).T, self.degree)
            self.gram_ += terms @ terms.T
            self.cross_products_ += (terms @ encode_one_hot(y[batch], self.n_classes_)).T
            fit_context.feedback.set_progress(min(1, batch.stop / len(y)))
        self.weights_ = solve_ridge(self.gram_, self.cross_products_.T, _RIDGE * self.gram_[-1, -1])

    def build_inference_state(self) -> None:
        if comb(len(self.axes_) + self.degree, self.degree) != len(self.gram_):
            raise ValueError(
                f"gram_ has {len(self.gram_)} terms, invalid for DEGREE={self.degree} with "
                f"{len(self.axes_)} components"
            )
        self._affine = to_augmented_pixels(self.axes_).T.copy()
        self._affine[:, -1] = -self.axes_ @ self.center_
        self._weights = self.weights_.astype(np.float32, order="C")

    def get_chunk_size(self) -> int:
        return compute_chunk_size(self.n_bands_ + len(self.gram_))

    def _compute_scores(self, pixels: np.ndarray) -> np.ndarray:
        # Outliers would overflow float32 at the sixth power.
        components = (self._affine @ pixels).clip(-1e4, 1e4)
        return to_log_probabilities(self._weights @ compute_monomials(components, self.degree))


def compute_monomials(components: np.ndarray, degree: int) -> np.ndarray:
    """Return the (terms, n) monomials of (components, n) up to `degree`, the constant last."""
    component_count = len(components)
    terms = np.empty(
        (comb(component_count + degree, degree), components.shape[1]), components.dtype
    )
    terms[:component_count], terms[-1] = components, 1
    # Of the terms of one degree, those without any component before the i-th start at starts[i].
    starts, end = list(range(component_count)), component_count
    for _ in range(degree - 1):
        stop = end
        for index, component in enumerate(components):
            lower, starts[index] = terms[starts[index] : stop], end
            np.multiply(lower, component, out=terms[end : end + len(lower)])
            end += len(lower)
    return terms


def _fit_projection(X: np.ndarray, y: np.ndarray, max_components: int) -> np.ndarray:
    """Return up to `max_components` axes that whiten the centered samples `X`.

    Fisher's discriminants come first, then the principal components of the remainder.
    """
    whitening, covariance = estimate_pooled_covariance(X, y).whitening, X.T @ X / len(X)
    means = np.array([X[y == label].mean(axis=0) for label in range(y.max() + 1)])
    fisher = np.linalg.svd((means - means.mean(axis=0)) @ whitening.T, full_matrices=False)[2]
    principal = np.linalg.eigh(covariance)[1].T[::-1]
    axes = np.empty((0, X.shape[1]))
    for axis in (*(fisher[: len(means) - 1] @ whitening), *principal):
        max_variance = np.trace(covariance) * (axis @ axis)
        for _ in range(2):  # Gram-Schmidt needs a second pass to stay orthogonal.
            axis = axis - (axes @ (covariance @ axis)) @ axes
        if (variance := axis @ covariance @ axis) > 1e-12 * max_variance:
            axes = np.vstack([axes, axis / np.sqrt(variance)])
        if len(axes) == max_components:
            break
    return axes
