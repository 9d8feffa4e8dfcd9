"""Multinomial logistic regression, P(k | x) = softmax(W x + b), with a penalty of |W|² / 2."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ....kernels.scores import apply_softmax
from ...base import EstimatorInfo, FeatureKind, FitContext, FittedArray
from ...least_squares import encode_one_hot
from ..base import Classifier

_MAX_ITERATIONS = 100
# Beside embeddings, all other features together get this fraction of their variance.
_OTHER_VARIANCE_FRACTION = 0.25


@dataclass
class LogisticRegression(Classifier):
    """Features are standardized, except embeddings, whose weak components must count less."""

    info = EstimatorInfo(
        id="logistic", title="Logistic regression", group="", help="", learns_priors=True
    )

    hyperplanes_ = FittedArray("hyperplanes", "float32 classes terms")

    penalty: float = 1.0

    def _fit(self, X: np.ndarray, y: np.ndarray, fit_context: FitContext) -> None:
        from scipy.optimize import minimize

        mean, scale = X.mean(axis=0), _compute_scales(X.std(axis=0), fit_context.feature_kinds)
        terms = np.vstack([((X - mean) / scale).T, np.ones(len(X))])
        indicators = encode_one_hot(y, self.n_classes_).T
        penalties = np.append(np.full(X.shape[1], self.penalty), 0)

        def compute_loss(parameters: np.ndarray) -> tuple[float, np.ndarray]:
            weights = parameters.reshape(self.n_classes_, -1)
            probabilities = apply_softmax(weights @ terms)
            loss = (penalties * weights**2).sum() / 2 - (indicators * np.log(probabilities)).sum()
            return loss, ((probabilities - indicators) @ terms.T + penalties * weights).ravel()

        start, options = np.zeros(self.n_classes_ * len(terms)), {"maxiter": _MAX_ITERATIONS}
        result = minimize(compute_loss, start, jac=True, method="L-BFGS-B", options=options)
        weights = result.x.reshape(self.n_classes_, -1)
        slopes = weights[:, :-1] / scale
        self.hyperplanes_ = np.column_stack([slopes, weights[:, -1] - slopes @ mean])

    def build_inference_state(self) -> None:
        if (term_count := self.hyperplanes_.shape[1]) != self.n_bands_ + 1:
            raise ValueError(f"hyperplanes_ has {term_count} terms; expected {self.n_bands_ + 1}")

    def _compute_scores(self, pixels: np.ndarray) -> np.ndarray:
        return self.hyperplanes_ @ pixels


def _compute_scales(stds: np.ndarray, feature_kinds: np.ndarray | None) -> np.ndarray:
    """Return the divisor of each feature."""
    scales = np.where(stds > 0, stds, 1)
    if feature_kinds is None or not (is_embedding := feature_kinds == FeatureKind.EMBEDDING).any():
        return scales
    unit = scales[is_embedding].max()
    other_variance = _OTHER_VARIANCE_FRACTION * ((scales[is_embedding] / unit) ** 2).sum()
    return np.where(is_embedding, unit, scales * np.sqrt((~is_embedding).sum() / other_variance))
