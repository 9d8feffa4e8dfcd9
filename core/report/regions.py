"""A plot of a classifier's decision regions in two bands."""

from __future__ import annotations

from dataclasses import replace
from typing import cast

import numpy as np

from ..estimators.base import FitContext
from ..estimators.classifiers.base import Classifier
from ..kernels.subsampling import subsample_by_class
from ..legend import UNCLASSIFIED
from ..model.model import Model
from ..model.predictor import fit_predictor
from ..raster.png import encode_png_uri
from ..samples.training_set import TrainingSet
from .markup import Markup, render_legend, render_section, render_tag
from .plots import PlotAxes, compute_ticks

_IMAGE_WIDTH, _IMAGE_HEIGHT = 480, 330
_MAX_POINTS = 900


def render_decision_regions(
    model: Model, samples: TrainingSet, band_pair: list[int], fit_context: FitContext
) -> Markup:
    """Refit the model's method on the columns `band_pair` of `samples`, and plot its regions."""
    samples = replace(samples.drop_derived_features(), values=samples.values[:, band_pair])
    full_predictor = model.predictor
    predictor = fit_predictor(
        cast(Classifier, full_predictor.classifier).clone(), samples, model.scaling, fit_context
    )
    predictor = predictor.replace_decision_rule(
        full_predictor.prior_rule, full_predictor.reject_threshold
    )
    axes = PlotAxes(compute_ticks(samples.values[:, 0]), compute_ticks(samples.values[:, 1]), 520)
    x_values, y_values = (
        np.interp(np.arange(count) + 0.5, [0, count], bounds)
        for count, bounds in (
            (_IMAGE_WIDTH, axes.x_ticks[[0, -1]]),
            (_IMAGE_HEIGHT, axes.y_ticks[[-1, 0]]),
        )
    )
    labels = predictor.classify_pixels(np.reshape(np.meshgrid(x_values, y_values), (2, -1))).labels
    colors = np.array(
        [*((*map_class.rgb, 110) for map_class in full_predictor.classes), (0, 0, 0, 200)], np.uint8
    )
    (left, right), (bottom, top) = (
        axes.scale_x(axes.x_ticks[[0, -1]]),
        axes.scale_y(axes.y_ticks[[0, -1]]),
    )
    image = render_tag(
        "image", href=encode_png_uri(colors[labels].reshape(_IMAGE_HEIGHT, _IMAGE_WIDTH, 4)),
        x=left, y=top, width=right - left, height=bottom - top, preserveAspectRatio="none",
    )  # fmt: skip

    sample_indices = subsample_by_class(
        samples.labels, samples.feature_ids, _MAX_POINTS, fit_context.seed
    )
    xs, ys = (
        axes.scale_x(samples.values[sample_indices, 0]),
        axes.scale_y(samples.values[sample_indices, 1]),
    )
    points = [
        render_tag("circle", cx=x, cy=y, r=2.5, fill=full_predictor.classes[label].color)
        for x, y, label in zip(xs, ys, samples.labels[sample_indices], strict=True)
    ]
    entries = [(map_class.name, map_class.color) for map_class in full_predictor.classes]
    return render_section(
        "Decision regions",
        render_tag(
            "p", "The same method, trained on these two bands alone. Dots are training pixels."
        ),
        axes.render_plot(
            [image, *points], model.band_labels[band_pair[0]], model.band_labels[band_pair[1]]
        ),
        render_legend(entries + [(UNCLASSIFIED, "#000000")] * bool((labels == len(entries)).any())),
    )
