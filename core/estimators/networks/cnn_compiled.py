"""The spatial network through the compiled kernels, where there is numba and no GPU.

Otherwise both functions fall back to `cnn_forward`. Importing this module needs torch.
"""

from __future__ import annotations

from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from ...kernels import select_backend
from .cnn_forward import (
    compute_class_scores,
    compute_network_scores,
    compute_spatial_features,
    pool_features,
    unpack_layers,
)

if TYPE_CHECKING:
    from ...kernels.conv_layout import ConvLayout


def compute_window_scores(layout: ConvLayout, parameters: Any, image: np.ndarray) -> Any:
    """Return (classes, rows, columns) scores for the windows of (height, width, channels)."""
    if not (isinstance(parameters, np.ndarray) and (kernel := select_backend("conv_forward"))):
        return compute_network_scores(layout, parameters, image[None])[:, 0]
    matrices = [parameters[indices] for indices in _get_parameter_indices(layout)]
    with torch.inference_mode():
        layers = unpack_layers(layout, torch.as_tensor(parameters))
        values = torch.from_numpy(
            kernel.apply_separable_blocks(image, matrices, layout.kernel_size, layout.stride)
        )
        if layout.uses_max_pooling or layout.hidden_sizes:
            scores = compute_class_scores(layout, layers, pool_features(layout, values[None]))
        else:
            # Both steps are linear, and there are fewer classes than filters to average.
            pixel_scores = compute_class_scores(layout, layers, values.flatten(0, 1))
            scores = pool_features(layout, pixel_scores.view(1, *values.shape[:2], -1))
        return scores[0, :, : image.shape[1] - 2 * layout.radius].movedim(-1, 0).numpy()


def compute_labeled_features(
    layout: ConvLayout, parameters: Any, images: Any, labeled_indices: Any
) -> Any:
    """Return the rows `labeled_indices` of the flattened `compute_spatial_features`."""
    if images.is_cuda or layout.uses_max_pooling or not select_backend("conv_backward"):
        features = compute_spatial_features(layout, unpack_layers(layout, parameters), images)
        return features.flatten(0, 2).index_select(0, labeled_indices.to(images.device))
    return _CompiledFeatures.apply(parameters, layout, images.numpy(), labeled_indices.numpy())


class _CompiledFeatures(torch.autograd.Function):
    """The compiled forward and backward passes, as one autograd function."""

    @staticmethod
    def forward(
        context: Any, parameters: Any, layout: ConvLayout, images: Any, labeled_indices: Any
    ) -> Any:
        flat, context.parameter_indices = (
            parameters.detach().numpy(),
            _get_parameter_indices(layout),
        )
        matrices, context.parameter_count = (
            [flat[indices] for indices in context.parameter_indices],
            len(flat),
        )
        context.forward_pass = select_backend("conv_backward").ForwardPass(
            layout, matrices, images, labeled_indices
        )
        return torch.from_numpy(context.forward_pass.features.copy())

    @staticmethod
    def backward(context: Any, *output_gradients: Any) -> tuple[Any, ...]:
        flat, layer_gradients = (
            np.zeros(context.parameter_count, np.float32),
            context.forward_pass.compute_gradients(output_gradients[0].numpy()),
        )
        for indices, layer_gradient in zip(context.parameter_indices, layer_gradients, strict=True):
            flat[indices] = layer_gradient
        return torch.from_numpy(flat), None, None, None


@lru_cache(4)
def _get_parameter_indices(layout: ConvLayout) -> list[np.ndarray]:
    """Return the parameter indices of each layer before pooling: a row per output, bias last."""
    layers = unpack_layers(layout, torch.arange(layout.parameter_count))[: 1 + 2 * layout.depth]
    return [torch.column_stack([weights.flatten(1), biases]).numpy() for weights, biases in layers]
