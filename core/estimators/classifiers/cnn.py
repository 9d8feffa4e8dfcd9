"""Convolutional neural networks.

The spectral-spatial network sees a window around each pixel. The bands are reduced to components
and mixed pixel by pixel. Each block then filters every channel in space and mixes the channels
again (a separable convolution; Chollet 2017), adding to its input (He et al. 2016). Pooling and
fully connected layers give the classes. The spectral network filters along one pixel's spectrum.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np

from ...errors import ThematicaError
from ...kernels.array_api import to_device, to_numpy
from ...kernels.conv_layout import ConvLayout
from ...kernels.decomposition import compute_principal_axes
from ...parameters import define_parameter
from ...patches import PatchSource
from ..base import EstimatorInfo, FitContext, FittedArray
from ..capabilities import SupportsDevice, SupportsLearningCurve, SupportsSpatialPrediction
from ..categorical import compute_chunk_size
from ..networks.training_patches import Tiling, estimate_covariances, fill_nodata
from .base import Classifier
from .mlp import parse_layer_sizes

_MAX_RADIUS = 32
# Enough for the default network on `info.max_samples` isolated points.
_MAX_PATCH_BYTES = 520 << 20
# The bands' statistics come from about this many values around the training pixels.
_STATISTICS_SAMPLE_VALUES = 20_000_000
# Imagery's signal-to-noise ratios stay under this. A smooth layer such as a DEM has almost no
# noise, and would otherwise dominate every other band.
_MAX_SIGNAL_TO_NOISE = 500.0
# An image is mapped in tiles of this size, whose channels about fit the CPU cache.
_TILE_SIZE = 128


@dataclass
class ConvolutionalNetwork(
    SupportsDevice, SupportsSpatialPrediction, SupportsLearningCurve, Classifier
):
    """A spectral-spatial network on imagery; on bare samples, as in `fit`, a spectral one."""

    info = EstimatorInfo(
        id="cnn",
        title="Convolutional neural network",
        group="Neural",
        help=(
            "Classifies each pixel from the spectra in a window around it, so it learns texture "
            "and context as well. It trains from ordinary polygons or points in seconds, without a "
            "GPU, and gains most on hyperspectral imagery. It needs torch to train and to map."
        ),
        tags=("cnn", "deep learning", "convolution", "hyperspectral", "spectral-spatial"),
        required_packages=("torch",),
        prediction_packages=("torch",),
        max_samples=20_000,
        is_spatial=True,
        learns_priors=True,
    )

    is_spatial_ = FittedArray("spatial_", "bool")
    center_ = FittedArray("centre_", "float64 bands")
    axes_ = FittedArray("axes_", "float64 components bands")
    parameters_ = FittedArray("parameters_", "float32 parameters")
    learning_curve_ = FittedArray("curve_", "float64 epochs columns")

    architecture: str = define_parameter(
        "ARCHITECTURE",
        str,
        "Architecture",
        "auto",
        "spatial sees a window of pixels. spectral sees one pixel's spectrum. auto is spatial, "
        "except on sample layers, which hold no neighbours.",
        options=("auto", "spatial", "spectral"),
        advanced=False,
    )
    depth: int | None = define_parameter(
        "DEPTH",
        int,
        "Convolution layers",
        None,
        "Each widens the window. Left unset: 4, or 2 for the spectral network.",
        min_value=1,
        max_value=16,
    )
    filter_count: int | None = define_parameter(
        "FILTERS",
        int,
        "Filters in a layer",
        None,
        "Left unset: 48, or 16 for the spectral network.",
        min_value=2,
        max_value=512,
    )
    filter_size: int | None = define_parameter(
        "FILTER_SIZE",
        int,
        "Filter size",
        None,
        "An odd number of pixels or bands. Left unset: 3, or 7 along a spectrum of over 30 bands.",
        min_value=1,
        max_value=31,
    )
    stride: int = define_parameter(
        "STRIDE",
        int,
        "Stride",
        1,
        "The step between a filter's positions. Above 1 the window widens quickly with depth; "
        "every pixel is still mapped.",
        min_value=1,
        max_value=4,
    )
    pooling: str = define_parameter(
        "POOLING",
        str,
        "Pooling",
        "average",
        "Over the last layer's window, or after each layer along a spectrum.",
        options=("average", "max", "none"),
    )
    pool_size: int | None = define_parameter(
        "POOL_SIZE",
        int,
        "Pooling size",
        None,
        "Odd, for the spatial network. Left unset: 7, or 2 along a spectrum.",
        min_value=2,
        max_value=15,
    )
    hidden_layers: str = define_parameter(
        "HIDDEN_LAYERS",
        str,
        "Fully connected layers",
        "none",
        "The number of neurons in each layer before the fully connected output, such as 128,64.",
    )
    dropout: float = define_parameter(
        "DROPOUT",
        float,
        "Dropout",
        0.2,
        "The share of pooled features silenced at random in each training step.",
        min_value=0,
        max_value=0.9,
    )
    reduction: str = define_parameter(
        "REDUCTION",
        str,
        "Band reduction",
        "auto",
        "mnf orders components by signal to noise, and pca by variance. auto is mnf for the "
        "spatial network and none for the spectral one, which needs the bands in order.",
        options=("auto", "mnf", "pca", "none"),
    )
    max_components: int = define_parameter(
        "COMPONENTS",
        int,
        "Most components",
        30,
        "How many the band reduction keeps.",
        min_value=1,
        max_value=500,
    )
    epoch_count: int | None = define_parameter(
        "EPOCHS",
        int,
        "Passes through the training pixels",
        None,
        "Left unset, as many as take about the same time whatever the number of pixels.",
        min_value=1,
        max_value=100_000,
    )
    learning_rate: float = define_parameter(
        "LEARNING_RATE", float, "Learning rate", 0.01, "At its peak.", min_value=1e-6, max_value=1
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        layout = self.build_layout(self.architecture != "spectral", 1)
        if layout.kernel_size % 2 == 0 or (layout.is_spatial and layout.pool_size % 2 == 0):
            name = "FILTER_SIZE" if layout.kernel_size % 2 == 0 else "POOL_SIZE"
            raise ThematicaError(f"{name} must be odd, so that the window has a centre.")
        if layout.radius > _MAX_RADIUS:
            raise ThematicaError(
                f"The network's window would be {2 * layout.radius + 1:,} pixels wide, and the "
                f"limit is {2 * _MAX_RADIUS + 1}; lower DEPTH, STRIDE, FILTER_SIZE or POOL_SIZE."
            )

    @property
    def layout(self) -> ConvLayout:
        """The fitted network's layer sizes."""
        return self.build_layout(bool(self.is_spatial_), len(self.axes_))

    @property
    def radius(self) -> int:
        return self.layout.radius if getattr(self, "is_spatial_", False) else 0

    @property
    def halo(self) -> int:
        # Nodata in the window is filled from pixels up to one radius further out.
        return 2 * self.radius

    def get_learning_curve(self) -> np.ndarray:
        return self.learning_curve_

    def build_layout(self, is_spatial: bool, input_count: int) -> ConvLayout:
        """Return the layer sizes for `input_count` components, with defaults for unset ones."""
        return ConvLayout(
            is_spatial, input_count, self.n_classes_,
            self.depth or (4 if is_spatial else 2),
            self.filter_count or (48 if is_spatial else 16),
            self.filter_size or (3 if is_spatial or input_count <= 30 else 7),
            self.stride,
            1 if self.pooling == "none" else self.pool_size or (7 if is_spatial else 2),
            self.pooling == "max",
            tuple(parse_layer_sizes(self.hidden_layers)),
        )  # fmt: skip

    def _fit(self, X: np.ndarray, y: np.ndarray, fit_context: FitContext) -> None:
        from ..networks.cnn_training import train_cnn

        patch_source = fit_context.patch_source
        if patch_source is None and (self.architecture == "spatial" or self.reduction == "mnf"):
            raise ThematicaError(
                "ARCHITECTURE=spatial and REDUCTION=mnf need each pixel's neighbours, which sample "
                "layers do not hold; train on TRAINING areas, or leave both as auto."
            )
        if patch_source is None and self.architecture == "auto":
            fit_context.feedback.log_warning(
                "Samples have no neighbours, so the network is spectral only."
            )
        self.is_spatial_ = np.array(patch_source is not None and self.architecture != "spectral")
        self._fit_projection(X, patch_source)
        self._projection = self._build_projection()
        if patch_source and self.is_spatial_:
            inputs, labels = self._read_training_tiles(y, patch_source)
            window_size = 2 * self.radius + 1
            fit_context.feedback.log_info(
                f"The network sees a window of {window_size} × {window_size} pixels."
            )
        else:
            inputs, labels = ((X - self.center_) @ self.axes_.T).astype(np.float32), y
        self.parameters_, self.learning_curve_ = train_cnn(
            self.layout,
            inputs,
            labels,
            fit_context,
            epoch_count=self.epoch_count,
            learning_rate=self.learning_rate,
            dropout=self.dropout,
        )

    def _fit_projection(self, X: np.ndarray, patch_source: PatchSource | None) -> None:
        """Fit `center_` and `axes_`, so that the components have a mean variance of 1."""
        reduction = self.reduction.replace("auto", "mnf" if self.is_spatial_ else "none")
        self.center_, covariance, noise = (
            X.mean(axis=0),
            np.atleast_2d(np.cov(X.T, bias=True)),
            None,
        )
        if patch_source and (self.is_spatial_ or reduction == "mnf"):
            tiling = Tiling.from_coordinates(patch_source.coordinates, 6)
            tile_step = (
                1
                + len(tiling.corners)
                * (tiling.core_size + 6) ** 2
                * X.shape[1]
                // _STATISTICS_SAMPLE_VALUES
            )
            images = patch_source.read_patches(
                tiling.corners[::tile_step] - 3, tiling.core_size + 6, lambda *pair: pair
            )
            self.center_, covariance, noise = estimate_covariances(images)
        variances, axes = covariance.diagonal(), np.eye(self.n_bands_)
        if reduction != "none":
            variances, axes = compute_principal_axes(
                covariance, noise if reduction == "mnf" else None
            )
            max_variance = (
                min(variances[0], _MAX_SIGNAL_TO_NOISE) if reduction == "mnf" else variances[0]
            )
            component_count = min(
                self.max_components, np.count_nonzero(variances > 1e-6 * max_variance) or 1
            )
            variances, axes = variances[:component_count], axes[:component_count]
        self.axes_ = axes / np.sqrt(np.where(variances > 0, variances, 1))[:, None]
        if reduction == "mnf":
            # Equal variances would amplify noise; the original ones would hide weak components.
            target_stds = np.minimum(variances, _MAX_SIGNAL_TO_NOISE) ** 0.2
            self.axes_ *= (target_stds / np.sqrt((target_stds**2).mean()))[:, None]

    def _read_training_tiles(
        self, y: np.ndarray, patch_source: PatchSource
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return (tiles, size, size, components) inputs, and the labels of each tile's core."""
        radius = self.radius
        tiling = Tiling.from_coordinates(patch_source.coordinates, radius)
        core_size, tile_count = tiling.core_size, len(tiling.corners)
        shape = tile_count, core_size + 2 * radius, core_size + 2 * radius, len(self.axes_)
        if 4 * np.prod(shape) > _MAX_PATCH_BYTES:
            raise ThematicaError(
                f"The windows around the training pixels would pass the limit of "
                f"{_MAX_PATCH_BYTES >> 20} MB; use fewer COMPONENTS or a smaller window."
            )
        inputs, labels = (
            np.empty(shape, np.float32),
            np.full((tile_count, core_size * core_size), -1),
        )
        labels[tiling.tile_indices, tiling.cell_indices] = y
        images = patch_source.read_patches(
            tiling.corners - self.halo, core_size + 2 * self.halo, self.project_image
        )
        for tile, image in zip(inputs, images, strict=True):
            tile[:] = image
        return inputs, labels.reshape(tile_count, core_size, core_size)

    def project_image(self, features: np.ndarray, nodata_mask: np.ndarray) -> np.ndarray:
        """Return the (height, width, components) input for (bands, height, width) `features`.

        Nodata is filled from its neighbors, and `radius` pixels are cropped from each side.
        """
        radius, (axes, shift) = self.radius, self._projection
        with np.errstate(all="ignore"):
            image = axes.T @ features.reshape(len(features), -1)
        image -= shift[:, None]
        image = image.reshape(-1, *nodata_mask.shape).transpose(1, 2, 0)
        if nodata_mask.any():
            fill_nodata(image, nodata_mask, radius)
        return image[radius : len(image) - radius, radius : image.shape[1] - radius]

    def _build_projection(self) -> tuple[np.ndarray, np.ndarray]:
        return self.axes_.T.astype(np.float32), (self.axes_ @ self.center_).astype(np.float32)

    def build_inference_state(self) -> None:
        if (
            self.layout.parameter_count != len(self.parameters_)
            or not len(self.axes_)
            or self.radius > _MAX_RADIUS
        ):
            raise ValueError(
                f"parameters_ has length {len(self.parameters_)}, invalid for {len(self.axes_)} "
                f"components and radius {self.radius}"
            )
        self._projection = axes, shift = self._build_projection()
        self._spectral_projection = to_device(np.vstack([axes, -shift]), self.device_)
        self._parameters = to_device(self.parameters_, self.device_)

    def estimate_flops(self) -> float:
        return self.layout.flop_count

    def get_chunk_size(self) -> int:
        return compute_chunk_size(self.layout.filter_count * len(self.axes_))

    def _compute_scores(self, pixels: Any) -> Any:
        from ..networks.cnn_forward import compute_network_scores

        if self.is_spatial_:
            raise ThematicaError("A spatial network classifies images, and not single spectra.")
        return compute_network_scores(
            self.layout, self._parameters, pixels.T @ self._spectral_projection
        )

    def compute_image_scores(
        self,
        read_features: Callable[[slice, slice], tuple[np.ndarray, np.ndarray]],
        requested_mask: np.ndarray,
    ) -> np.ndarray:
        from ..networks.cnn_compiled import compute_window_scores

        layout, margin = self.layout, 2 * self.halo
        result = np.zeros((self.n_classes_, *requested_mask.shape), np.float32)

        def score_tiles(tile_size: int) -> None:
            for top, left in product(*(range(0, size, tile_size) for size in requested_mask.shape)):
                tile = slice(top, top + tile_size), slice(left, left + tile_size)
                if requested_mask[tile].any():
                    padded_tile = read_features(
                        *(slice(axis.start, axis.stop + margin) for axis in tile)
                    )
                    scores = compute_window_scores(
                        layout, self._parameters, self.project_image(*padded_tile)
                    )
                    result[(slice(None), *tile)] = to_numpy(scores)

        self._run_in_batches(score_tiles, _TILE_SIZE, 8)
        return result
