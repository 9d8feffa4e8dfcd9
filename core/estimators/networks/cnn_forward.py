"""The convolutional networks, as functions of their weights. Importing this module needs torch."""

from __future__ import annotations

import math
from functools import reduce
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch.nn import functional

from .optimizer import apply_dropout

if TYPE_CHECKING:
    from ...kernels.conv_layout import ConvLayout


def unpack_layers(layout: ConvLayout, parameters: Any) -> list[tuple[Any, Any]]:
    """Return each layer's weights and biases, as views of the flat `parameters`."""
    shapes = layout.get_weight_shapes()
    tensors = parameters.split([size for shape in shapes for size in (math.prod(shape), shape[0])])
    return [
        (weights.view(shape), biases)
        for shape, weights, biases in zip(shapes, tensors[::2], tensors[1::2], strict=True)
    ]


def compute_spatial_features(layout: ConvLayout, layers: list[Any], images: Any) -> Any:
    """Return the pooled features of each complete window of (images, height, width, channels)."""
    return pool_features(layout, _apply_blocks(layout, layers, images))


def _apply_blocks(layout: ConvLayout, layers: list[Any], images: Any) -> Any:
    """Return the last block's output.

    Strided filters would skip most windows. Dilating the later filters instead gives every
    window's result, and shares the work among those that overlap (Li, Zhao and Wang 2014).
    """
    values, dilation = functional.linear(images, *layers[0]).relu_(), 1
    for block in range(layout.depth):
        (weights, biases), mixing = layers[1 + 2 * block : 3 + 2 * block]
        filtered, margin = (
            _convolve_depthwise(values, weights, biases, dilation),
            layout.kernel_size // 2 * dilation,
        )
        skip_connection = functional.pad(values, (0, 0, -margin, -margin, -margin, -margin))
        values = functional.linear(filtered, *mixing).relu_() + skip_connection
        dilation *= layout.stride
    return values


def pool_features(layout: ConvLayout, values: Any) -> Any:
    """Apply average or max pooling at every position of (images, height, width, channels)."""
    dilation, channel_count = layout.stride**layout.depth, values.shape[3]
    if not layout.uses_max_pooling:
        mean_filter = values.new_full(
            (channel_count, 1, layout.pool_size, layout.pool_size), layout.pool_size**-2
        )
        return _convolve_depthwise(values, mean_filter, None, dilation)
    for axis in (1, 2):
        length = values.shape[axis] - (layout.pool_size - 1) * dilation
        shifted = [
            values.narrow(axis, offset * dilation, length) for offset in range(layout.pool_size)
        ]
        values = reduce(torch.maximum, shifted)
    return values


def _convolve_depthwise(values: Any, weights: Any, biases: Any, dilation: int) -> Any:
    """Convolve each channel separately."""
    return functional.conv2d(
        values.permute(0, 3, 1, 2), weights, biases, dilation=dilation, groups=len(weights)
    ).permute(0, 2, 3, 1)


def compute_spectral_features(layout: ConvLayout, layers: list[Any], spectra: Any) -> Any:
    """Return (pixels, features) by convolving (pixels, bands) spectra (Hu et al. 2015)."""
    values = spectra[:, None]
    for weights, biases in layers[: layout.depth]:
        values = functional.conv1d(
            values, weights, biases, layout.stride, layout.kernel_size // 2
        ).relu_()
        if layout.should_pool(values.shape[2]):
            pool = functional.max_pool1d if layout.uses_max_pooling else functional.avg_pool1d
            values = pool(values, layout.pool_size)
    return values.flatten(1)


def compute_class_scores(
    layout: ConvLayout, layers: list[Any], features: Any, dropout: float = 0, generator: Any = None
) -> Any:
    """Apply the dense layers to (..., features), giving (..., classes) log-probabilities."""
    *hidden, last = layers[-1 - len(layout.hidden_sizes) :]
    features = apply_dropout(features, dropout, generator)
    for layer in hidden:
        features = functional.linear(features, *layer).relu_()
    return functional.linear(features, *last)


def compute_network_scores(layout: ConvLayout, parameters: Any, inputs: Any) -> Any:
    """Return (classes, ...) log-probabilities for images or spectra, according to `layout`."""
    with torch.inference_mode():
        layers = unpack_layers(layout, torch.as_tensor(parameters))
        inputs = torch.as_tensor(inputs, device=layers[0][0].device).contiguous()
        features = (compute_spatial_features if layout.is_spatial else compute_spectral_features)(
            layout, layers, inputs
        )
        scores = compute_class_scores(layout, layers, features).movedim(-1, 0).contiguous()
    return scores.numpy() if isinstance(parameters, np.ndarray) else scores.clone()
