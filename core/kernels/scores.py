"""From (classes, pixels) scores to labels and probabilities, in numpy or torch."""

from __future__ import annotations

from typing import Any

import numpy as np

from .array_api import clamp_min, get_array_module

# The exponential of anything smaller would be a denormal number, which is slow on CPUs.
_MIN_EXPONENT = -80


def compute_argmax(scores: Any) -> Any:
    """Return `scores.argmax(axis=0)`, or the class count where a score is NaN."""
    class_count = len(scores)
    if get_array_module(scores) is not np:
        max_scores, labels = scores.max(dim=0)
        return labels.masked_fill_(max_scores.isnan(), class_count).short()
    # numpy's argmax is slow along a short axis; whole-row operations are ten times faster.
    descending_ranks = np.arange(
        class_count, 0, -1, dtype=np.uint8 if class_count < 256 else np.uint16
    )
    is_max = (scores == scores.max(axis=0)).view(np.uint8)
    return class_count - (is_max * descending_ranks[:, None]).max(axis=0)


def to_augmented_pixels(X: np.ndarray) -> np.ndarray:
    """Convert (samples, bands) to the kernels' layout: (bands + 1, samples) float32, last row 1."""
    pixels = np.ones((X.shape[1] + 1, len(X)), np.float32)
    pixels[:-1] = X.T
    return pixels


def compute_logsumexp(scores: Any) -> Any:
    """Return log(Σ exp(scores)) over the first axis, without underflow."""
    xp = get_array_module(scores)
    max_scores = xp.amax(scores, 0)
    return max_scores + xp.log(xp.exp(clamp_min(scores - max_scores, _MIN_EXPONENT)).sum(0))


def apply_softmax(scores: Any) -> Any:
    """Convert log-probabilities to probabilities that sum to 1, in place."""
    xp = get_array_module(scores)
    scores -= xp.amax(scores, 0)
    xp.exp(clamp_min(scores, _MIN_EXPONENT), out=scores)
    scores /= scores.sum(0)
    return scores


def compress_tails(scores: np.ndarray) -> np.ndarray:
    """Replace float32 standard scores z by z / (1 + z² / 4)^¼, in place, with |z| at most 100.

    Like asinh, this is linear near 0 and shortens long tails, but it needs only square roots.
    """
    np.clip(scores, -100, 100, out=scores)
    divisors = scores * scores
    divisors *= 0.25
    divisors += 1
    scores /= np.sqrt(np.sqrt(divisors, out=divisors), out=divisors)
    return scores
