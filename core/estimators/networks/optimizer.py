"""Gradient descent in torch, for every network. Importing this module needs torch.

A network is one flat vector of parameters and a function for its loss. Updating that vector
directly is faster than `torch.optim`, which also takes seconds to import.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch

from ...errors import ThematicaError
from ...runtime.devices import uses_cuda
from ..base import FitContext

# Maps the parameters to the loss of one shard of a batch.
LossFunction = Callable[[Any], Any]


@dataclass(frozen=True)
class Optimizer:
    """Adam, or gradient descent with momentum.

    `learning_rate` is the peak step size. `weight_decay` is relative to the current step size.
    """

    step_count: int
    learning_rate: float
    uses_adam: bool = True
    momentum: float = 0.9
    weight_decay: float = 0.0
    uses_annealing: bool = False
    device: str = "cpu"

    def iterate_steps(
        self,
        initial_parameters: np.ndarray,
        batches: Iterator[Sequence[LossFunction]],
        thread_count: int = 1,
    ) -> Iterator[Any]:
        """Yield the parameters after each step; the tensor is the same each time.

        A batch's shards run in parallel and their gradients are summed in order, so the result
        does not depend on `thread_count`.
        """
        parameters = torch.tensor(initial_parameters, dtype=torch.float32, device=self.device)
        first_moment, second_moment = torch.zeros_like(parameters), torch.zeros_like(parameters)
        with ThreadPoolExecutor(thread_count) as pool:
            map_shards = pool.map if thread_count > 1 else map
            for step in range(1, self.step_count + 1):
                gradient, *others = map_shards(
                    partial(_compute_gradient, parameters), next(batches)
                )
                for other in others:
                    gradient += other
                rate = self.learning_rate * self._get_rate_factor(step / self.step_count)
                if self.weight_decay:
                    parameters *= 1 - rate * self.weight_decay
                if self.uses_adam:  # Kingma and Ba (2015)
                    first_moment.lerp_(gradient, 1 - self.momentum)
                    second_moment.mul_(0.999).addcmul_(gradient, gradient, value=0.001)
                    denominator = (second_moment / (1 - 0.999**step)).sqrt_().add_(1e-8)
                    parameters.addcdiv_(
                        first_moment, denominator, value=-rate / (1 - self.momentum**step)
                    )
                else:
                    parameters.sub_(first_moment.mul_(self.momentum).add_(gradient), alpha=rate)
                if (
                    step % 50 == 0 or step == self.step_count
                ) and not parameters.abs().max() < 1e15:
                    raise ThematicaError(
                        "Training diverged; lower LEARNING_RATE, or leave SCALING as auto."
                    )
                yield parameters

    def _get_rate_factor(self, progress: float) -> float:
        """Return the schedule's factor: with annealing, a linear warm-up and a cosine decay."""
        if not self.uses_annealing:
            return 1.0
        return min(10 * progress, 0.005 + float(np.cos(progress * np.pi / 2)) ** 2)


def iterate_shuffled_batches(
    sample_count: int, batch_size: int, rng: np.random.Generator
) -> Iterator[np.ndarray]:
    """Yield batches of at most `batch_size` indices indefinitely, each index once per epoch."""
    while True:
        yield from np.array_split(rng.permutation(sample_count), -(-sample_count // batch_size))


def sample_uniform(template: Any, generator: Any) -> Any:
    """Return uniform values in [0, 1) with the shape and device of the tensor `template`."""
    return torch.rand(template.shape, generator=generator, device=template.device)


def select_training_device(fit_context: FitContext, flop_count: float, thread_count: int) -> str:
    """Return "cuda" if training with `flop_count` operations should use the GPU, else "cpu"."""
    if not uses_cuda(fit_context.device, flop_count, thread_count):
        return "cpu"
    fit_context.feedback.log_info("Training on the GPU.")
    return "cuda"


def warn_if_not_converged(error_rate: float, y: np.ndarray, fit_context: FitContext) -> None:
    """Warn if the training `error_rate` is near chance.

    Too large a step can permanently deactivate every neuron while all weights stay finite.
    """
    if error_rate > 0.85 * (1 - np.bincount(y).max() / len(y)):
        fit_context.feedback.log_warning(
            f"The network gets {error_rate:.0%} of its own training pixels wrong, which is little "
            "better than guessing; lower LEARNING_RATE or raise EPOCHS."
        )


def apply_dropout(values: Any, rate: float, generator: Any) -> Any:
    """Apply dropout with a private `generator`, because folds train on concurrent threads."""
    if not rate:
        return values
    return values * (sample_uniform(values, generator) >= rate) / (1 - rate)


def _compute_gradient(parameters: Any, loss: LossFunction) -> Any:
    leaf = parameters.detach().requires_grad_()
    return torch.autograd.grad(loss(leaf), leaf)[0]
