"""Fully connected layers, in numpy or torch."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from .array_api import clamp_min, get_array_module


def add_bias_units(layers: Sequence[np.ndarray], activation: str) -> list[np.ndarray]:
    """Convert (units, inputs + 1) layers, biases last, to the form `apply_dense_layers` takes.

    Each hidden layer gains a unit with the constant output 1, so the next product adds its biases.
    Sigmoid units become tanh units, since sigmoid(z) = (1 + tanh(z / 2)) / 2.
    """
    layers = [layer.astype(np.float64) for layer in layers]
    for index in range(len(layers) - 1):
        if activation == "sigmoid":
            layers[index] /= 2
            layers[index + 1][:, :-1] /= 2
            layers[index + 1][:, -1] += layers[index + 1][:, :-1].sum(axis=1)
        bias_unit = np.zeros(layers[index].shape[1])
        bias_unit[-1] = 1 if activation == "relu" else 20
        layers[index] = np.vstack([layers[index], bias_unit])
    return layers


def apply_dense_layers(layers: Sequence[Any], activation: str, pixels: Any) -> Any:
    """Return (outputs, n) logits for (inputs + 1, n) `pixels`, whose last row is 1."""
    for layer in layers[:-1]:
        pixels = layer @ pixels
        if activation == "relu":
            clamp_min(pixels, 0)
        else:
            get_array_module(pixels).tanh(pixels, out=pixels)
    return layers[-1] @ pixels
