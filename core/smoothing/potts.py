"""The Potts Markov random field. The optimal labels l minimize the energy

    E = Σ_i -ln p_i(l_i) + β Σ_(i,j) w_ij [l_i ≠ l_j]

over pixels i with class probabilities p_i, and pairs of neighbours with weights w_ij.

Mean field iterates q_i ∝ p_i exp(β Σ_j w_ij q_j). Iterated conditional modes (Besag 1986) gives
each pixel its best label given its neighbours', and annealing (Geman and Geman 1984) draws one, at
a temperature that falls to zero. The sweep count is fixed, and draws are hashes of a pixel's
position, so a pixel's result depends only on the pixels within `influence_radius`.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np

from ..errors import ThematicaError
from ..kernels import select_backend
from ..kernels.hashing import hash_keys, hash_positions
from ..kernels.scores import apply_softmax, compute_argmax
from ..options.mrf import PottsOptions
from .lattice import Lattice, Offset, compute_neighbor_weights

_MAX_RADIUS = 256

_DEFAULT_SWEEP_COUNTS = {"meanfield": 20, "icm": 6, "annealing": 60}


@dataclass(frozen=True)
class PottsSolver:
    """Solves blocks. `pixel_count` is the job's total, so all blocks use the same backend."""

    options: PottsOptions
    seed: int = 0
    pixel_count: int = 0

    @cached_property
    def sweep_count(self) -> int:
        if self.options.sweep_count:
            return self.options.sweep_count
        counts = range(_DEFAULT_SWEEP_COUNTS[self.options.solver], 0, -1)
        return next(
            (count for count in counts if self._compute_influence_radius(count) <= _MAX_RADIUS), 1
        )

    @cached_property
    def influence_radius(self) -> int:
        """The maximum distance, in pixels, at which a probability affects a result."""
        return self._compute_influence_radius(self.sweep_count)

    def compute_halo(self, width: int, height: int) -> int:
        """Return the halo for a grid. It is at most the grid's size, whatever `sweep_count`."""
        halo = min(self.influence_radius, max(width, height))
        if halo > _MAX_RADIUS:
            raise ThematicaError(
                f"These sweeps would carry a pixel's influence {self.influence_radius:,} pixels, "
                f"and the limit is {_MAX_RADIUS}; lower SWEEPS or NEIGHBOURHOOD."
            )
        return halo

    def solve_labels(
        self,
        probabilities: np.ndarray,
        valid_mask: np.ndarray,
        origin: Offset = (0, 0),
        affinity: Callable[[Offset], np.ndarray] | None = None,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return (height, width) labels and (classes, height, width) smoothed probabilities.

        Pixels outside `valid_mask` have no influence, and their results are undefined. `origin`
        and `affinity` are as for `Lattice`.
        """
        if kernel := self._select_kernel():
            min_probability = np.float32(self.options.min_probability)
            probabilities = np.ascontiguousarray(probabilities, np.float32)
            affinities = None
            if affinity:
                forward_affinities = [
                    affinity(offset) for offset in self._weights if offset > (0, 0)
                ]
                affinities = np.pad(forward_affinities, [(0, 0), (1, 0), (1, 1)])
            return kernel.solve_mean_field(
                probabilities, valid_mask, min_probability, self._gain, self.sweep_count, affinities
            )
        clipped = np.fmax(
            probabilities, np.full(valid_mask.shape, self.options.min_probability, np.float32)
        )
        lattice = Lattice(valid_mask.shape, origin, self._period, self._weights, affinity)
        if self.options.solver == "meanfield":
            clipped *= valid_mask
            beliefs = lattice.merge_colors(
                self._run_mean_field(lattice, lattice.split_colors(clipped))
            )
            return compute_argmax(beliefs.reshape(len(beliefs), -1)).reshape(
                valid_mask.shape
            ), beliefs
        rows, cols = np.arange(len(valid_mask))[:, None], np.arange(valid_mask.shape[1])
        keys = hash_positions(rows + origin[0], cols + origin[1]) ^ hash_keys(np.array([self.seed]))
        images = (np.log(clipped), valid_mask[None], keys[None])
        # A block no larger than the influence radius is a full grid, since any other has a halo.
        is_full_grid = max(valid_mask.shape) <= self.influence_radius
        labels, beliefs = self._run_label_sweeps(
            lattice, is_full_grid, *map(lattice.split_colors, images)
        )
        return lattice.merge_colors(labels)[0], lattice.merge_colors(beliefs)

    def estimate_class_bytes(self) -> int:
        """Return the working memory of `solve_labels` for each pixel and class."""
        return 0 if self._select_kernel() else 8

    def _select_kernel(self) -> Any:
        """Return the compiled solver if it supports the options and the job is large, or None."""
        is_supported = (self.options.solver, self.options.neighbor_count) == ("meanfield", 8)
        return select_backend("mean_field", self.pixel_count) if is_supported else None

    @property
    def _gain(self) -> np.float32:
        """The factor β / ln 2 by which beliefs are stored, so that an update needs only exp2."""
        return np.float32(max(self.options.beta, 1e-9) / np.log(2))

    def _run_mean_field(self, lattice: Lattice, prior: np.ndarray) -> np.ndarray:
        gain, tiny = self._gain, np.float32(1e-30)
        beliefs = prior * (gain / (prior.sum(axis=2, keepdims=True) + tiny))
        next_beliefs = np.zeros_like(beliefs)
        for sweep in range(self.sweep_count, 0, -1):
            scale = gain if sweep > 1 else np.float32(1)
            for strip in lattice.iter_strips(prior.shape[2]):
                odds = lattice.sum_neighbors(beliefs, (0, 0), strip)
                np.exp2(odds, out=odds)
                odds *= prior[0, 0, :, strip]
                updated = next_beliefs[0, 0, :, strip]
                np.multiply(odds, scale / (odds.sum(axis=0) + tiny), out=updated)
                if len(self._weights) == 4:
                    # Without damping, the two checkerboard sublattices would oscillate.
                    updated += (beliefs[0, 0, :, strip] * (scale / gain) - updated) * np.float32(
                        0.3
                    )
            beliefs, next_beliefs = next_beliefs, beliefs
        return beliefs

    def _run_label_sweeps(
        self,
        lattice: Lattice,
        is_full_grid: bool,
        log_probabilities: np.ndarray,
        valid_mask: np.ndarray,
        keys: np.ndarray,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the labels, and each pixel's conditional probabilities at its last update.

        If `is_full_grid`, the energy is known, so annealing finishes from the best state seen.
        """
        class_count, beta = log_probabilities.shape[2], np.float32(self.options.beta)
        classes = np.arange(class_count, dtype=np.uint16)[:, None]
        labels = log_probabilities.argmax(axis=2)[:, :, None].astype(np.uint16)
        state = ((labels == classes) & valid_mask).astype(np.float32)
        beliefs = np.zeros_like(log_probabilities)
        energy, min_energy, best = 0.0, 0.0, (labels.copy(), state.copy()) if is_full_grid else None
        for sweep, temperature in enumerate(self._compute_temperatures()):
            if best and not temperature:
                (labels, state), best = best, None
            for color, strip in product(self._list_colors(sweep), lattice.iter_strips(class_count)):
                selection = (*color, slice(None), strip)
                scores = lattice.sum_neighbors(state, color, strip)
                scores *= beta
                scores += log_probabilities[selection]
                if temperature:
                    new_labels = _sample_labels(
                        scores / np.float32(temperature), keys[selection][0], sweep
                    )
                else:
                    new_labels = compute_argmax(scores)
                new_state = (new_labels == classes) & valid_mask[selection]
                if best:
                    energy += float(((state[selection] - new_state) * scores).sum(dtype=np.float64))
                labels[selection], state[selection] = new_labels, new_state
                if best and energy < min_energy:
                    min_energy, best = energy, (labels.copy(), state.copy())
                if sweep == self.sweep_count - 1:
                    beliefs[selection] = apply_softmax(scores)
        return labels, beliefs

    def _compute_temperatures(self) -> list[float]:
        """Return a geometric schedule, from above the critical temperature; the last tenth is 0."""
        greedy_count = (
            self.sweep_count if self.options.solver == "icm" else -(-self.sweep_count // 10)
        )
        start_temperature = 1 + 0.3 * self.options.beta * sum(self._weights.values())
        return [
            *np.geomspace(start_temperature, 0.2, self.sweep_count - greedy_count).tolist(),
            *[0.0] * greedy_count,
        ]

    def _list_colors(self, sweep: int) -> list[Offset]:
        """Return the update order. Alternating it removes directional bias and shrinks the halo."""
        colors = [(row, col) for row in range(self._period) for col in range(self._period)]
        return [(col, row) for row, col in colors] if sweep % 2 else colors

    def _compute_influence_radius(self, sweep_count: int) -> int:
        if self.options.solver == "meanfield":
            return sweep_count * max(self._weights)[0]
        # For each color and each of the four directions, the distance of the farthest influence.
        offsets, distances = (
            np.array(list(self._weights)),
            np.zeros((self._period, self._period, 4), int),
        )
        steps = np.hstack([offsets, -offsets])
        for sweep in range(sweep_count):
            for color in self._list_colors(sweep):
                via_neighbors = distances[tuple(((offsets + color) % self._period).T)] + steps
                distances[color] = np.maximum(distances[color], via_neighbors.max(axis=0))
        return int(distances.max())

    @cached_property
    def _weights(self) -> dict[Offset, float]:
        return compute_neighbor_weights(self.options.neighbor_count)

    @cached_property
    def _period(self) -> int:
        return 1 if self.options.solver == "meanfield" else max(self._weights)[0] + 1


def _sample_labels(scores: np.ndarray, keys: np.ndarray, sweep: int) -> np.ndarray:
    """Draw each pixel's label from softmax(scores), using a hash of its key and `sweep`."""
    bits = hash_keys(keys + np.uint32(sweep * 0x9E3779B9 & 0xFFFFFFFF))
    remainder = (bits >> np.uint32(8)).astype(np.float32) * np.float32(2.0**-24)
    labels = np.zeros(len(keys), np.uint16)
    for probability in apply_softmax(scores)[:-1]:
        remainder -= probability
        labels += remainder >= 0
    return labels
