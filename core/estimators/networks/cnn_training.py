"""Training the convolutional networks. Importing this module needs torch."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch.nn import functional

from ...kernels.array_api import to_device, to_numpy
from ..base import FitContext
from .cnn_compiled import compute_labeled_features
from .cnn_forward import compute_class_scores, compute_spectral_features, unpack_layers
from .optimizer import (
    LossFunction,
    Optimizer,
    iterate_shuffled_batches,
    sample_uniform,
    select_training_device,
    warn_if_not_converged,
)

if TYPE_CHECKING:
    from ...kernels.conv_layout import ConvLayout

# Without EPOCHS: this many steps, each over about this many pixels of imagery.
_DEFAULT_STEP_COUNT, _PIXELS_PER_STEP = 800, 12_000
# Regularization: input noise, label smoothing and weight decay.
_INPUT_NOISE_STD, _LABEL_SMOOTHING, _WEIGHT_DECAY = 0.6, 0.1, 0.05
# A batch is split into this many shards, so that the result is independent of the thread count.
_SHARD_COUNT = 4
_SPECTRAL_BATCH_SIZE, _SPECTRAL_STEP_COUNT = 64, 1500
_CURVE_POINTS = 100


def train_cnn(
    layout: ConvLayout,
    inputs: np.ndarray,
    labels: np.ndarray,
    fit_context: FitContext,
    *,
    epoch_count: int | None,
    learning_rate: float,
    dropout: float,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the flat parameters and the learning curve.

    `inputs` are spectra, or (tiles, size, size, channels) images. `labels` has a class index for
    each spectrum or for each pixel of a tile's core, with -1 for an unlabeled pixel.
    """
    rng, labeled_count = np.random.default_rng(fit_context.seed), np.count_nonzero(labels >= 0)
    area = (inputs.shape[1] - layout.radius) ** 2 if layout.is_spatial else 1
    batch_size = (
        max(_SHARD_COUNT, _PIXELS_PER_STEP // area) if layout.is_spatial else _SPECTRAL_BATCH_SIZE
    )
    steps_per_epoch = -(-len(inputs) // batch_size)
    epochs = epoch_count or max(
        2,
        round(
            (_DEFAULT_STEP_COUNT if layout.is_spatial else _SPECTRAL_STEP_COUNT) / steps_per_epoch
        ),
    )
    flop_count = 3 * layout.flop_count * area * len(inputs) * epochs
    device = select_training_device(
        fit_context, flop_count, min(fit_context.thread_count, _SHARD_COUNT)
    )
    samples, errors = to_device(inputs, device), []

    def compute_loss(batch: np.ndarray, transform_index: int, seed: int, parameters: Any) -> Any:
        generator, layers = (
            torch.Generator(device).manual_seed(seed),
            unpack_layers(layout, parameters),
        )
        values, targets = (
            samples[to_device(batch, device, np.int64)],
            torch.from_numpy(labels[batch]),
        )
        if layout.is_spatial:
            values, targets = (
                _apply_dihedral_transform(values, transform_index),
                _apply_dihedral_transform(targets, transform_index).flatten(),
            )
            values += (sample_uniform(values, generator) - 0.5) * (_INPUT_NOISE_STD * 12**0.5)
            labeled_indices = torch.where(targets >= 0)[0]
            features, targets = (
                compute_labeled_features(layout, parameters, values, labeled_indices),
                targets[labeled_indices],
            )
        else:
            features = compute_spectral_features(layout, layers, values)
        outputs = compute_class_scores(layout, layers, features, dropout, generator)
        targets = targets.to(device)
        errors.append((outputs.argmax(dim=1) != targets).sum())
        total = functional.cross_entropy(
            outputs, targets, reduction="sum", label_smoothing=_LABEL_SMOOTHING
        )
        return total * (steps_per_epoch / labeled_count)

    def iterate_batches() -> Iterator[list[LossFunction]]:
        shard_count = _SHARD_COUNT if layout.is_spatial and device == "cpu" else 1
        for batch in iterate_shuffled_batches(len(inputs), batch_size, rng):
            shards = np.array_split(batch, min(len(batch), shard_count))
            yield [
                partial(compute_loss, shard, *rng.integers([8, 2**31]).tolist()) for shard in shards
            ]

    optimizer = Optimizer(
        epochs * steps_per_epoch,
        learning_rate,
        weight_decay=_WEIGHT_DECAY,
        uses_annealing=True,
        device=device,
    )
    curve, curve_interval = [], steps_per_epoch * -(-epochs // _CURVE_POINTS)
    steps = optimizer.iterate_steps(
        _init_parameters(layout, rng),
        iterate_batches(),
        fit_context.thread_count if device == "cpu" else 1,
    )
    for step, parameters in enumerate(steps, start=1):  # noqa: B007
        if step % curve_interval == 0:
            curve.append(
                (
                    step // steps_per_epoch,
                    int(sum(errors)) * steps_per_epoch / curve_interval / labeled_count,
                )
            )
            errors.clear()
        if step % 10 == 0:
            fit_context.feedback.set_progress(step / optimizer.step_count)
    warn_if_not_converged(curve[-1][1], labels[labels >= 0], fit_context)
    return to_numpy(parameters), np.array(curve)


def _apply_dihedral_transform(tiles: Any, transform_index: int) -> Any:
    """Apply one of the eight rotations and reflections of a square to axes 1 and 2."""
    tiles = tiles.flip([axis for axis in (1, 2) if transform_index & axis])
    return (tiles.transpose(1, 2) if transform_index & 4 else tiles).contiguous()


def _init_parameters(layout: ConvLayout, rng: np.random.Generator) -> np.ndarray:
    """Return He et al.'s (2015) initial weights, with spatial filters near a local mean."""
    tensors = []
    for index, shape in enumerate(layout.get_weight_shapes()):
        fan_in = int(np.prod(shape[1:]))
        weights = rng.normal(0, np.sqrt(2 / fan_in), shape)
        if len(shape) == 4:
            weights = weights * 0.2 + 1 / fan_in
        elif layout.is_spatial and 0 < index <= 2 * layout.depth:
            weights *= 0.5
        if index == len(layout.get_weight_shapes()) - 1:
            weights *= 0.1
        tensors += [weights.ravel(), np.zeros(shape[0])]
    return np.concatenate(tensors)
