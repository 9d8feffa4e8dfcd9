"""Hopfield's (1982) associative memory of patterns of ±1.

Neuron i takes the sign of its field h_i = Σ_j J_ij s_j, with J_ii = 0. Both learning rules give
J_ij = Σ_p strength_pi ξ_pi ξ_pj over the patterns ξ, so the field follows from the state's
overlaps with the patterns, and the matrix J is never needed.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from . import select_backend

_MAX_ITERATIONS = 200
_MAX_SWEEPS = 10


def train_hebbian(patterns: np.ndarray) -> np.ndarray:
    """Return (patterns, neurons) strengths by Hebb's rule, which weights every pattern equally."""
    return np.ones(patterns.shape)


def train_iterative(patterns: np.ndarray) -> np.ndarray:
    """Return strengths by the rule of Diederich and Opper (1987), for correlated patterns.

    A pattern is reinforced at each neuron where its stability is below a margin.
    """
    strengths, overlap_matrix = train_hebbian(patterns), patterns @ patterns.T
    margin = 4 * patterns.shape[1]
    for _ in range(_MAX_ITERATIONS):
        previous_total = strengths.sum()
        for pattern, overlaps, pattern_strengths in zip(
            patterns, overlap_matrix, strengths, strict=True
        ):
            stabilities = pattern * (overlaps @ (strengths * patterns)) - strengths.sum(axis=0)
            pattern_strengths += stabilities < margin
        if strengths.sum() == previous_total:
            break
    return strengths


def recall_patterns(
    patterns: np.ndarray,
    strengths: np.ndarray,
    states: np.ndarray,
    *,
    is_numba_loaded: bool = False,
) -> np.ndarray:
    """Update (neurons, n) `states` asynchronously; return their final (patterns, n) overlaps.

    A neuron with a zero field keeps its state. All sums are integers, and so exact. With
    `is_numba_loaded`, the compiled form is used at any size.
    """
    dtype: Any = np.float32 if strengths.sum(axis=0).max() * len(states) < 1 << 23 else np.float64
    stored_patterns, field_weights, self_couplings, states = (
        array.astype(dtype, "C")
        for array in (patterns, (strengths * patterns).T, strengths.sum(axis=0), states)
    )
    work = math.inf if is_numba_loaded else states.size
    if dtype is np.float32 and (backend := select_backend("distances.recall_patterns", work)):
        return np.asarray(
            backend.recall_patterns(
                stored_patterns, field_weights, self_couplings, states, _MAX_SWEEPS
            )
        )
    final_overlaps = overlaps = stored_patterns @ states
    active_indices = np.arange(states.shape[1])
    for _ in range(_MAX_SWEEPS):
        unstable = np.flatnonzero(
            ((field_weights @ overlaps) * states < self_couplings[:, None]).any(axis=0)
        )
        if not len(unstable):
            break
        active_indices, states, overlaps = (
            array.take(unstable, -1) for array in (active_indices, states, overlaps)
        )
        for state, weights, self_coupling, signs in zip(
            states, field_weights, self_couplings, stored_patterns.T, strict=True
        ):
            change = ((weights @ overlaps) * state < self_coupling) * state * -2
            state += change
            overlaps += signs[:, None] * change
        final_overlaps[:, active_indices] = overlaps
    return final_overlaps.astype(np.float32, copy=False)
