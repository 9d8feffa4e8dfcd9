"""The report's sections on clusters."""

from __future__ import annotations

import numpy as np

from ..estimators.clusterers.base import Clusterer
from ..estimators.clusterers.som import KohonenMap
from ..kernels.kmeans import compute_squared_distances
from ..model.model import Model
from .markup import (
    Markup,
    format_number,
    format_percent,
    render_section,
    render_swatch,
    render_table,
    render_tag,
)
from .plots import render_bar

_CELL_SIZE = 30


def render_cluster_section(model: Model) -> Markup:
    """Render each cluster's size, dispersion and nearest neighbor; empty for a classifier."""
    predictor, signatures = model.predictor, model.signatures
    if not isinstance(predictor.classifier, Clusterer):
        return Markup()
    scaler, fractions = predictor.scaler, signatures.counts / signatures.counts.sum()
    means = (signatures.means[:, scaler.columns] - scaler.origin) * scaler.gain
    rms_radii = np.linalg.norm(signatures.stds[:, scaler.columns] * scaler.gain, axis=1)
    distance_matrix = np.sqrt(compute_squared_distances(means, means))
    np.fill_diagonal(distance_matrix, np.inf)
    rows = (
        [
            render_swatch(cluster.name, cluster.color),
            format_percent(fraction),
            render_bar(fraction / fractions.max()),
            format_number(rms_radius),
            predictor.classes[distances.argmin()].name,
            format_number(distances.min()),
        ]
        for cluster, fraction, rms_radius, distances in zip(
            predictor.classes, fractions, rms_radii, distance_matrix, strict=True
        )
    )
    units = "standard deviations" if scaler.is_standardizing else "the bands' own units"
    return render_section(
        "Clusters",
        render_tag(
            "p",
            "In the sample that was clustered. Spread is the pixels' root-mean-square distance "
            f"from their cluster's mean, and distances are between means, both in {units}.",
        ),
        render_table(["Cluster", "Share", "", "Spread", "Nearest", "Distance"], rows),
    )


def render_kohonen_section(model: Model) -> Markup:
    """Render the U-matrix of a Kohonen map; empty for any other model."""
    som = model.predictor.classifier
    if not isinstance(som, KohonenMap):
        return Markup()
    distances, shapes = som.compute_u_matrix(), []
    low, high = distances.min(), distances.max()
    for (row, column), distance in np.ndenumerate(distances):
        gray = f"hsl(0,0%,{96 - 84 * (distance - low) / (high - low or 1):.0f}%)"
        rectangle = {
            "x": column * _CELL_SIZE,
            "y": row * _CELL_SIZE,
            "width": _CELL_SIZE,
            "height": _CELL_SIZE,
        }
        shapes.append(
            render_tag("rect", render_tag("title", format_number(distance)), fill=gray, **rectangle)
        )
    for cluster, unit in zip(model.predictor.classes, som.unit_indices_.tolist(), strict=False):
        y, x = (
            2 * _CELL_SIZE * step + _CELL_SIZE // 2 for step in divmod(unit, som.units_.shape[1])
        )
        text_color = "#000" if np.dot(cluster.rgb, (0.3, 0.6, 0.1)) > 130 else "#fff"
        shapes.append(render_tag("circle", cx=x, cy=y, r=_CELL_SIZE // 2 - 2, fill=cluster.color))
        shapes.append(
            render_tag("text", cluster.code, x=x, y=y + 4, fill=text_color, text_anchor="middle")
        )
    height, width = (size * _CELL_SIZE for size in distances.shape)
    return render_section(
        "U-matrix",
        render_tag(
            "p",
            "The grid of units, each with its cluster's number and colour. The grey between two "
            f"shows how far apart their spectra are, from {format_number(low)} (light) to "
            f"{format_number(high)} (dark). Dark ridges part natural groups.",
        ),
        render_tag(
            "svg", *shapes, viewBox=f"0 0 {width} {height}", style=f"max-width:{1.4 * width:.0f}px",
            role="img", aria_label="U-matrix", shape_rendering="crispEdges",
        ),
    )  # fmt: skip
