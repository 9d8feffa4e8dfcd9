"""Training a multilayer perceptron. Importing this module needs torch."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any, Protocol

import numpy as np
import torch
from torch.nn import functional

from ...kernels.array_api import to_device, to_numpy
from ..base import FitContext
from ..search import compute_brier_score, make_inner_splits
from .optimizer import (
    Optimizer,
    apply_dropout,
    iterate_shuffled_batches,
    select_training_device,
    warn_if_not_converged,
)

_DEFAULT_STEP_COUNT = 2_000
_CHECKPOINT_COUNT = 100
_GPU_STEP_OVERHEAD_FLOPS = 5e7
_MAX_EVALUATION_SAMPLES = 4_000
# The Brier score of a few held-out groups is noisy, so only a rise by more than this counts as
# overfitting. Training stops once that has lasted for this fraction of all the epochs.
_TOLERANCE = 0.01
_EARLY_STOPPING_FRACTION = 0.3


class MlpSpec(Protocol):
    """The architecture and training parameters of a multilayer perceptron. None means automatic."""

    activation: str
    loss: str
    coding: str
    optimizer: str
    learning_rate: float | None
    momentum: float
    dropout: float | None
    batch_size: int | None
    epoch_count: int | None
    early_stopping: bool

    def get_layer_shapes(self) -> list[tuple[int, int]]: ...

    def get_output_codes(self) -> np.ndarray: ...


def train_mlp(
    spec: MlpSpec, X: np.ndarray, y: np.ndarray, fit_context: FitContext
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the flat parameters, the number of epochs trained, and the learning curve."""
    batch_size = spec.batch_size or int(np.clip(len(y) // 16, 32, 512))
    epoch_count = spec.epoch_count or max(20, _DEFAULT_STEP_COUNT // -(-len(y) // batch_size))
    parameter_count = sum(rows * cols for rows, cols in spec.get_layer_shapes())
    # Every GPU step has a fixed overhead, here in the CPU operations of the same duration.
    saved_flops = (
        epoch_count
        * len(y)
        * max(6 * parameter_count - _GPU_STEP_OVERHEAD_FLOPS / batch_size, 1e-9)
    )
    trainer = _MlpTrainer(
        spec,
        X,
        y,
        fit_context.seed,
        batch_size,
        select_training_device(fit_context, saved_flops, 1),
    )
    all_indices = np.arange(len(y))
    folds = make_inner_splits(y, fit_context, len(y)) if spec.early_stopping else []
    curve: list[tuple[float, ...]] = []
    if folds:
        train_indices, test_indices = min(folds, key=lambda fold: abs(len(fold[1]) - len(y) / 5))
        min_loss, max_epochs = np.inf, epoch_count
        for epoch, parameters in trainer.iterate_checkpoints(
            train_indices, max_epochs, fit_context.slice_progress(0, 0.6)
        ):
            error, loss = trainer.evaluate_errors(parameters, test_indices)
            curve.append((epoch, trainer.evaluate_errors(parameters, train_indices)[0], error))
            min_loss = min(min_loss, loss)
            if loss <= min_loss + _TOLERANCE:
                epoch_count = epoch
            elif epoch - epoch_count > _EARLY_STOPPING_FRACTION * max_epochs:
                break
        fit_context.feedback.log_info(
            f"The held-out features showed no over-training up to pass {epoch_count}."
        )
        fit_context = fit_context.slice_progress(0.6, 1)
    for epoch, parameters in trainer.iterate_checkpoints(all_indices, epoch_count, fit_context):
        if not folds:
            curve.append((epoch, trainer.evaluate_errors(parameters, all_indices)[0]))
    warn_if_not_converged(trainer.evaluate_errors(parameters, all_indices)[0], y, fit_context)
    return trainer.undo_centering(parameters), np.array(epoch_count), np.array(curve)


class _MlpTrainer:
    """The centered samples as tensors, and the network as a function of its parameters."""

    def __init__(
        self,
        spec: MlpSpec,
        X: np.ndarray,
        y: np.ndarray,
        seed: int,
        batch_size: int,
        device: str,
    ) -> None:
        self.spec, self.seed, self.center = spec, seed, X.mean(axis=0)
        self.X, self.y = to_device(X - self.center, device), to_device(y, device, np.int64)
        self.output_codes, self.batch_size, self.device = (
            to_device(spec.get_output_codes(), device),
            batch_size,
            device,
        )
        self.shapes = spec.get_layer_shapes()
        # Weights and biases are stored separately here, which saves torch from slicing them.
        self.parameter_counts = [
            size for rows, cols in self.shapes for size in (rows * (cols - 1), rows)
        ]

    def iterate_checkpoints(
        self, sample_indices: np.ndarray, epoch_count: int, fit_context: FitContext
    ) -> Iterator[tuple[int, Any]]:
        """Train on `sample_indices`, and yield the epoch and the parameters at each checkpoint."""
        spec, rng = self.spec, np.random.default_rng(self.seed)
        generator, uses_adam = (
            torch.Generator(self.device).manual_seed(self.seed),
            spec.optimizer == "adam",
        )
        initial_parameters = self._init_parameters(rng)
        batches = (
            [partial(self._compute_loss, torch.from_numpy(sample_indices[batch]), generator)]
            for batch in iterate_shuffled_batches(len(sample_indices), self.batch_size, rng)
        )
        steps_per_epoch, checkpoint_interval = (
            -(-len(sample_indices) // self.batch_size),
            -(-epoch_count // _CHECKPOINT_COUNT),
        )
        optimizer = Optimizer(
            epoch_count * steps_per_epoch,
            self._get_learning_rate(),
            uses_adam,
            spec.momentum,
            device=self.device,
        )
        average = to_device(initial_parameters, self.device)
        for step, parameters in enumerate(
            optimizer.iterate_steps(initial_parameters, batches), start=1
        ):
            # The running mean of the latest tenth of the steps reduces their noise.
            average.lerp_(parameters, 10 / (step + 9))
            if step % (steps_per_epoch * checkpoint_interval) == 0 or step == optimizer.step_count:
                yield step // steps_per_epoch, average
                fit_context.feedback.set_progress(step / optimizer.step_count)

    def evaluate_errors(self, parameters: Any, sample_indices: np.ndarray) -> tuple[float, float]:
        """Return the error rate and the mean Brier score on a subsample of `sample_indices`."""
        subsample = torch.from_numpy(
            sample_indices[:: -(-len(sample_indices) // _MAX_EVALUATION_SAMPLES)].copy()
        )
        scores = self._compute_outputs(parameters, self.X[subsample]) @ self.output_codes.T
        probabilities, y = to_numpy(scores.softmax(dim=1)).T, to_numpy(self.y[subsample])
        return float((probabilities.argmax(axis=0) != y).mean()), compute_brier_score(
            probabilities, y
        ) / len(y)

    def undo_centering(self, parameters: Any) -> np.ndarray:
        """Return the flat layers, biases last, for samples that are not centered."""
        layers = [to_numpy(torch.column_stack(pair)) for pair in self._unpack_layers(parameters)]
        layers[0][:, -1] -= layers[0][:, :-1] @ self.center
        return np.concatenate([layer.ravel() for layer in layers])

    def _get_learning_rate(self) -> float:
        """Return the learning rate. The default is lower for larger inputs and gradients."""
        spec, input_scale = self.spec, max(1.0, float((self.X**2).sum(dim=1).mean()) / 12)
        if spec.optimizer == "adam":
            return spec.learning_rate or 0.01 / input_scale**0.5
        return spec.learning_rate or (0.5 if spec.activation == "sigmoid" else 0.1) / input_scale

    def _init_parameters(self, rng: np.random.Generator) -> np.ndarray:
        """Return Glorot and Bengio's (2010) initial weights."""
        limits = np.sqrt(6 / np.sum(self.shapes, axis=1))
        limits[:-1] *= 4 if self.spec.activation == "sigmoid" else 1
        return rng.uniform(-1, 1, sum(self.parameter_counts)) * np.repeat(
            np.repeat(limits, 2), self.parameter_counts
        )

    def _unpack_layers(self, parameters: Any) -> list[tuple[Any, Any]]:
        tensors = parameters.split(self.parameter_counts)
        return [
            (weights.view(len(biases), -1), biases)
            for weights, biases in zip(tensors[::2], tensors[1::2], strict=True)
        ]

    def _compute_outputs(self, parameters: Any, values: Any, generator: Any = None) -> Any:
        *hidden, last = self._unpack_layers(parameters)
        for layer in hidden:
            values = getattr(torch, self.spec.activation)(functional.linear(values, *layer))
            if generator:
                default_rate, requested_rate = 0.25 * (values.shape[1] >= 16), self.spec.dropout
                values = apply_dropout(
                    values, default_rate if requested_rate is None else requested_rate, generator
                )
        return functional.linear(values, *last)

    def _compute_loss(self, batch: Any, generator: Any, parameters: Any) -> Any:
        outputs, y = self._compute_outputs(parameters, self.X[batch], generator), self.y[batch]
        if self.spec.loss == "squared":
            return ((outputs.sigmoid() - self.output_codes[y]) ** 2).sum() / len(y)
        if self.spec.coding == "binary":
            bit_loss = functional.binary_cross_entropy_with_logits
            return bit_loss(outputs, self.output_codes[y], reduction="sum") / len(y)
        return functional.cross_entropy(outputs, y)
