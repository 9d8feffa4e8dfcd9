"""Kernel ridge regression on a subset of the samples (Smola and Schölkopf 2000).

The class indicators T are fitted by K w + Z v. Z holds the standardized features, and K holds
exp(-γ |p - c|²) for each center c and the leading principal components p of Z. The weights minimize
|K w + Z v - T|² + λ (wᵀ C w + |v|² / α), where C is the kernel among the centers.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ....kernels.decomposition import compute_principal_axes
from ....kernels.rbf import (
    KernelSums,
    compute_gaussian_kernel,
    compute_squared_norms,
    extend_centers,
    extend_pixels,
)
from ....kernels.subsampling import subsample_by_class
from ...base import EstimatorInfo, FitContext, FittedArray
from ...least_squares import encode_one_hot
from ..base import Classifier

# A lead of 1 in the outputs is odds of e⁶.
_SCORE_GAIN = 6.0
_JITTER = 1e-5
_MAX_CENTERS = 1024


@dataclass
class KernelRidge(Classifier):
    """γ and α are `gamma` and `linearity` over the number of features; λ follows `ridge`.

    The components are a fraction of the features, and the centers grow with them and the classes.
    """

    info = EstimatorInfo(
        id="kernelridge", title="Kernel model", group="", help="", learns_priors=True
    )

    # Rows of the components, times √γ, and then of the linear part of each class's score.
    projection_ = FittedArray("projection", "float32 outputs terms")
    centers_ = FittedArray("centers", "float32 centers components")
    weights_ = FittedArray("weights", "float32 classes centers")

    gamma: float = 1.0
    ridge: float = 1.5
    linearity: float = 0.0
    component_fraction: float = 1.0
    max_components: int = 64
    min_centers: int = 64

    def _fit(self, X: np.ndarray, y: np.ndarray, fit_context: FitContext) -> None:
        (sample_count, feature_count), groups = X.shape, fit_context.get_groups(y)
        mean, stds = X.mean(axis=0), X.std(axis=0)
        gains = 1 / np.where(stds > 0, stds, np.inf)
        scores = ((X - mean) * gains).T
        axes = compute_principal_axes(scores @ scores.T / sample_count)[1]
        component_count = int(np.ceil(self.component_fraction * feature_count))
        component_count = min(component_count, self.max_components)
        axes = axes[:component_count] * np.sqrt(self.gamma / feature_count)
        components = np.vstack([axes @ scores, np.ones(sample_count)])
        center_count = max(self.min_centers, 4 * component_count, 8 * self.n_classes_)
        center_indices = subsample_by_class(
            y, groups, min(center_count, _MAX_CENTERS), fit_context.seed
        )
        self.centers_ = components[:-1, center_indices].T
        kernel = compute_gaussian_kernel(
            extend_centers(self.centers_, 1), extend_pixels(components)
        )

        linear_gain, center_count = np.sqrt(self.linearity / feature_count), len(kernel)
        terms, penalties = (
            np.vstack([kernel, linear_gain * scores]),
            np.eye(len(kernel) + len(mean)),
        )
        penalties[:center_count, :center_count] = kernel[:, center_indices]
        # More classes need more flexibility. A polygon's pixels are partly redundant, and buy less.
        penalties *= self.ridge / self.n_classes_ * np.sqrt(sample_count / len(np.unique(groups)))
        gram = terms @ terms.T + penalties + _JITTER * np.eye(len(terms))
        indicators = encode_one_hot(y, self.n_classes_)
        priors = indicators.mean(axis=0)
        weights = _SCORE_GAIN * np.linalg.solve(gram, terms @ (indicators - priors)).T
        self.weights_ = weights[:, :center_count]
        slopes = np.vstack([axes, linear_gain * weights[:, center_count:]]) * gains
        intercepts = np.append(np.zeros(component_count), _SCORE_GAIN * priors) - slopes @ mean
        self.projection_ = np.column_stack([slopes, intercepts])

    def build_inference_state(self) -> None:
        expected_shape = self.centers_.shape[1] + self.n_classes_, self.n_bands_ + 1
        if self.projection_.shape != expected_shape or not self.centers_.size:
            raise ValueError(
                f"projection_ has shape {self.projection_.shape}; expected {expected_shape}"
            )
        # Two more rows after the components make room for what `extend_pixels` would append.
        self._extended_projection = np.insert(self.projection_, [-self.n_classes_] * 2, 0, axis=0)
        factors = extend_centers(self.centers_.astype(float), 1)
        self._kernel_sums = KernelSums(factors, self.weights_, [slice(0, len(factors))], None)

    def _compute_scores(self, pixels: np.ndarray) -> np.ndarray:
        extended, scores = np.split(self._extended_projection @ pixels, [-self.n_classes_])
        extended[-2], extended[-1] = 1, compute_squared_norms(extended[:-2])
        scores += self._kernel_sums(extended)[0]
        return scores
