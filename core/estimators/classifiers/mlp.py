"""The multilayer perceptron, trained by back-propagation (Rumelhart, Hinton and Williams 1986).

Each hidden layer is f(W x + b). Whether the outputs z are one-hot or the bits of the class index,
a class's log-probability is code · z, up to a constant, so prediction is the same for both.
"""

from __future__ import annotations

import re
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from ...errors import ThematicaError
from ...kernels.array_api import to_device
from ...kernels.dense import add_bias_units, apply_dense_layers
from ...parameters import define_parameter
from ...parsing import parse_integers
from ..base import EstimatorInfo, FitContext, FittedArray
from ..capabilities import SupportsDevice, SupportsLearningCurve
from ..categorical import compute_chunk_size
from .base import Classifier

_MAX_LAYERS, _MAX_UNITS = 20, 2048


@dataclass
class MultilayerPerceptron(SupportsDevice, SupportsLearningCurve, Classifier):
    """A fully connected network. `hidden_layers` is text, such as "64,32"."""

    info = EstimatorInfo(
        id="mlp",
        title="Multilayer perceptron",
        group="Neural",
        help=(
            "A neural network with hidden layers, trained by back-propagation. It follows classes "
            "of any shape and maps quickly. Held-out features tell it when to stop, before it "
            "over-trains; the report shows the learning curve."
        ),
        tags=(
            "mlp",
            "ann",
            "neural network",
            "back-propagation",
            "backpropagation",
            "deep learning",
        ),
        required_packages=("torch",),
        learns_priors=True,
    )

    layer_sizes_ = FittedArray("sizes_", "int32 layers")
    parameters_ = FittedArray("parameters_", "float32 parameters")
    epoch_count_ = FittedArray("epochs_", "int32")
    learning_curve_ = FittedArray("curve_", "float64 epochs columns")

    hidden_layers: str = define_parameter(
        "HIDDEN_LAYERS",
        str,
        "Hidden layers",
        "64,32",
        "The number of neurons in each, such as 64,32; none for no hidden layer; or garson for one "
        "layer of pixels / (GARSON_R × (bands + classes)) neurons.",
        advanced=False,
    )
    garson_r: float = define_parameter(
        "GARSON_R",
        float,
        "Garson's r",
        5.0,
        "From 5 for clean data to 10 for noisy data.",
        min_value=5,
        max_value=10,
    )
    activation: str = define_parameter(
        "ACTIVATION",
        str,
        "Activation",
        "relu",
        "Of the hidden neurons. sigmoid is the classical choice; relu learns fastest.",
        options=("relu", "tanh", "sigmoid"),
    )
    loss: str = define_parameter(
        "LOSS",
        str,
        "Error function",
        "crossentropy",
        "squared is the classical sum of squared errors, on sigmoid outputs.",
        options=("crossentropy", "squared"),
    )
    coding: str = define_parameter(
        "CODING",
        str,
        "Output coding",
        "onehot",
        "onehot has an output for each class. binary has one for each bit of the class's number.",
        options=("onehot", "binary"),
    )
    optimizer: str = define_parameter(
        "OPTIMISER",
        str,
        "Optimiser",
        "adam",
        "sgd is classical gradient descent with momentum; adam adapts each weight's step.",
        options=("adam", "sgd"),
    )
    learning_rate: float | None = define_parameter(
        "LEARNING_RATE",
        float,
        "Learning rate",
        None,
        "Left unset, it is 0.01 for adam and 0.1 for sgd (0.5 with sigmoids), and less with over "
        "12 bands.",
        min_value=1e-6,
        max_value=10,
    )
    momentum: float = define_parameter(
        "MOMENTUM",
        float,
        "Momentum",
        0.9,
        "The share of each step that carries on.",
        min_value=0,
        max_value=0.999,
    )
    dropout: float | None = define_parameter(
        "DROPOUT",
        float,
        "Dropout",
        None,
        "The share of hidden neurons silenced at random in each training step. Left unset, it is "
        "0.25, or 0 in a layer of under 16 neurons.",
        min_value=0,
        max_value=0.9,
    )
    batch_size: int | None = define_parameter(
        "BATCH_SIZE",
        int,
        "Pixels in a training step",
        None,
        "1 is classical on-line learning. Left unset, it is from 32 to 512, by the pixel count.",
        min_value=1,
        max_value=100_000,
    )
    epoch_count: int | None = define_parameter(
        "EPOCHS",
        int,
        "Most passes through the training pixels",
        None,
        "Left unset, as many as make about 2,000 steps, and at least 20.",
        min_value=1,
        max_value=100_000,
    )
    early_stopping: bool = define_parameter(
        "EARLY_STOPPING",
        bool,
        "Stop before over-training",
        True,
        "Holds out a fifth of the features to find the best number of passes, then trains on all "
        "the pixels for that many.",
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        self._get_hidden_sizes(1)

    def clone_with_best_params(self) -> MultilayerPerceptron:
        if not self.early_stopping:
            return self.clone()
        return self.clone(epoch_count=int(self.epoch_count_), early_stopping=False)

    def get_learning_curve(self) -> np.ndarray:
        return self.learning_curve_

    def get_output_codes(self) -> np.ndarray:
        """Return the (classes, outputs) target values, each 0 or 1."""
        if self.coding == "onehot":
            return np.eye(self.n_classes_)
        bits = np.arange((self.n_classes_ - 1).bit_length())
        return (np.arange(self.n_classes_)[:, None] >> bits & 1).astype(np.float64)

    def _get_hidden_sizes(self, sample_count: int) -> list[int]:
        if self.hidden_layers.lower() == "garson":
            size = sample_count / (self.garson_r * max(1, self.n_bands_ + self.n_classes_))
            return [int(np.clip(round(size), 2, _MAX_UNITS))]
        return parse_layer_sizes(self.hidden_layers)

    def _fit(self, X: np.ndarray, y: np.ndarray, fit_context: FitContext) -> None:
        from ..networks.mlp_training import train_mlp

        self.layer_sizes_ = np.array(
            [self.n_bands_, *self._get_hidden_sizes(len(y)), self.get_output_codes().shape[1]]
        )
        if self.hidden_layers.lower() == "garson":
            fit_context.feedback.log_info(
                f"Garson's rule gives {self.layer_sizes_[1]} hidden neurons."
            )
        self.parameters_, self.epoch_count_, self.learning_curve_ = train_mlp(
            self, X, y, fit_context
        )

    def get_layer_shapes(self) -> list[tuple[int, int]]:
        """Return each layer's (units, inputs + 1) shape; the last column holds the biases."""
        return [(units, inputs + 1) for inputs, units in pairwise(self.layer_sizes_.tolist())]

    def unpack_layers(self) -> list[np.ndarray]:
        """Return each layer's weight matrix, as a view of `parameters_`."""
        shapes = self.get_layer_shapes()
        flat_layers = np.split(
            self.parameters_, np.cumsum([rows * cols for rows, cols in shapes])[:-1]
        )
        return [layer.reshape(shape) for layer, shape in zip(flat_layers, shapes, strict=True)]

    def build_inference_state(self) -> None:
        outer_sizes = [self.n_bands_, self.get_output_codes().shape[1]]
        if (
            len(self.layer_sizes_) < 2
            or self.layer_sizes_.min() < 1
            or self.layer_sizes_[[0, -1]].tolist() != outer_sizes
        ):
            raise ValueError(
                f"layer_sizes_ must be positive, start with {outer_sizes[0]} and end with "
                f"{outer_sizes[1]}"
            )
        *hidden, last = self.unpack_layers()
        layers = add_bias_units([*hidden, self.get_output_codes() @ last], self.activation)
        self._layers = [to_device(layer, self.device_) for layer in layers]

    def estimate_flops(self) -> float:
        return 2 * len(self.parameters_)

    def get_chunk_size(self) -> int:
        return compute_chunk_size(2 * int(self.layer_sizes_.sum()))

    def _compute_scores(self, pixels: np.ndarray) -> np.ndarray:
        return apply_dense_layers(self._layers, self.activation, pixels)


def parse_layer_sizes(specification: str) -> list[int]:
    """Parse HIDDEN_LAYERS into the number of neurons in each layer."""
    text = specification.strip(" '\"").lower()
    if text in ("none", "0"):
        return []
    sizes = parse_integers(re.sub(r"(?<=\d)\s*[-x×]", ",", text), "HIDDEN_LAYERS")
    if not 0 < len(sizes) <= _MAX_LAYERS or not all(1 <= size <= _MAX_UNITS for size in sizes):
        raise ThematicaError(
            f"HIDDEN_LAYERS takes up to {_MAX_LAYERS} layers of 1 to {_MAX_UNITS} neurons, "
            f"such as 64,32; it is '{specification}'."
        )
    return sizes
