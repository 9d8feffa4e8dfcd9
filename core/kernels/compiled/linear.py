"""The argmax of a few linear functions of pixels."""

from __future__ import annotations

import numpy as np

from .jit import compile_kernel

_CHUNK_SIZE = 512


@compile_kernel
def compute_linear_argmax(
    hyperplanes: np.ndarray,
    values: np.ndarray,
    band_indices: tuple[int, ...],
    score_bound: np.ndarray,
    relative_tolerance: float,
    labels: np.ndarray,
) -> None:
    """Write each pixel's highest-scoring class to `labels`.

    `hyperplanes` is (classes, bands + 1) float32. `score_bound` is a hyperplane that bounds every
    score when applied to a pixel's absolute values. If the best two scores are within
    `relative_tolerance` times that bound, the label is the class count. A tuple's length is part of
    its type, so the loop over `band_indices` is unrolled.
    """
    chunk = np.empty((len(band_indices), _CHUNK_SIZE), np.float32)
    best_scores = np.empty(_CHUNK_SIZE, np.float32)
    second_scores = np.empty(_CHUNK_SIZE, np.float32)
    best_labels, min_score = np.empty(_CHUNK_SIZE, np.int32), np.float32(-np.inf)
    for start in range(0, values.shape[1], _CHUNK_SIZE):
        size = min(_CHUNK_SIZE, values.shape[1] - start)
        for row in range(len(band_indices)):
            source, target = values[band_indices[row], start : start + size], chunk[row]
            for i in range(size):
                target[i] = source[i]
        best_scores[:], second_scores[:] = min_score, min_score
        for label in range(len(hyperplanes)):
            coefficients = hyperplanes[label]
            for i in range(size):
                score = coefficients[len(band_indices)]
                for row in range(len(band_indices)):
                    score += coefficients[row] * chunk[row, i]
                best, second = best_scores[i], second_scores[i]
                lower = best if score > best else score
                second_scores[i] = lower if lower > second else second
                best_scores[i] = score if score > best else best
                best_labels[i] = np.int32(label) if score > best else best_labels[i]
        chunk_labels = labels[start : start + size]
        tolerance = np.float32(relative_tolerance)
        undecided_label = np.int32(len(hyperplanes))
        for i in range(size):
            bound = score_bound[len(band_indices)]
            for row in range(len(band_indices)):
                bound += score_bound[row] * abs(chunk[row, i])
            chunk_labels[i] = (
                best_labels[i]
                if best_scores[i] - second_scores[i] > tolerance * bound
                else undecided_label
            )
