"""The training audit's report."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from ..audit.checks import TrainingAudit
from ..audit.findings import Finding
from ..audit.novelty import COVERAGE_QUANTILE
from ..audit.novelty_map import NoveltyMap
from ..audit.separability import classify_separability
from ..estimators.covariance import estimate_pooled_covariance
from ..kernels.subsampling import subsample_by_class
from ..raster.png import encode_png_uri
from .markup import (
    Markup,
    format_percent,
    join_markup,
    render_details,
    render_legend,
    render_section,
    render_swatch,
    render_table,
    render_tag,
)
from .page import render_page
from .plots import PlotAxes, compute_ticks, render_bar, render_signature_plot

_MAX_POINTS = 1200
_MAX_ROWS = 300
_NOVELTY_COLORS = {
    "Familiar": "#dfe5ea",
    "Unfamiliar": "#f3c77c",
    "Likely a missed class": "#c2452d",
}
NO_FINDINGS_MESSAGE = "The audit found nothing to correct."


def render_audit_report(
    audit: TrainingAudit,
    findings: Sequence[Finding],
    novelty_map: NoveltyMap | None,
    is_south_up: bool,
    feature_ids: Mapping[int, str],
    band_labels: Mapping[int, str],
    band_pair: Sequence[int] | None,
    log_messages: Sequence[tuple[str, str]],
) -> str:
    """Return the HTML page of a training audit.

    `band_labels` maps each band number to its label, in the order of the samples' columns.
    """
    training = audit.training_set
    problem_count = sum(finding.is_problem for finding in findings)
    values = {
        "Problems": problem_count,
        "Suspect features": len(audit.suspects),
        "Classes": len(training.classes),
        "Training pixels": round(training.weights.sum()),
    }
    cards = (
        render_tag("div", render_tag("strong", f"{value:,}"), name)
        for name, value in values.items()
    )
    items = [render_tag("li", finding.text) for finding in findings]
    sections = [
        render_tag("div", *cards, class_="cards"),
        render_section(
            "Findings",
            render_tag("ol", *items[:problem_count], class_="warnings")
            if problem_count
            else render_tag("p", NO_FINDINGS_MESSAGE),
            render_tag("ol", *items[problem_count:], start=problem_count + 1)
            if items[problem_count:]
            else "",
        ),
        _render_suspects_section(audit, feature_ids) if audit.suspects else "",
        _render_novelty_section(audit, novelty_map, is_south_up) if novelty_map else "",
        _render_signature_section(audit, list(band_labels)),
        _render_scatter_section(audit, list(band_labels.values()), band_pair),
        _render_separability_section(audit),
        render_section(
            "Log", render_tag("ul", *(render_tag("li", text) for _, text in log_messages))
        ),
    ]
    return render_page("Training data audit", sections)


def _render_suspects_section(audit: TrainingAudit, feature_ids: Mapping[int, str]) -> Markup:
    names = [
        render_swatch(map_class.name, map_class.color) for map_class in audit.training_set.classes
    ]
    rows = (
        [
            feature_ids[feature],
            names[label],
            names[predicted_label],
            format_percent(fraction),
            format_percent(probability),
        ]
        for feature, label, predicted_label, probability, fraction in audit.suspects[:_MAX_ROWS]
    )
    header = [
        "Feature",
        "Labelled",
        "Looks like",
        "Pixels that do",
        "Chance that the label is wrong",
    ]
    return render_section("Suspect features", render_table(header, rows))


def _render_novelty_section(
    audit: TrainingAudit, novelty_map: NoveltyMap, is_south_up: bool
) -> Markup:
    color_indices = np.where(np.isnan(novelty_map.scores), 3, novelty_map.scores > 1)
    for cluster in novelty_map.clusters:
        if cluster.is_missing_class:
            color_indices[tuple(novelty_map.valid_cells[cluster.member_indices].T)] = 2
    colors = np.array(
        [*([*bytes.fromhex(color[1:]), 255] for color in _NOVELTY_COLORS.values()), [0] * 4]
    )
    image_uri = encode_png_uri(
        colors.astype(np.uint8)[color_indices[::-1] if is_south_up else color_indices]
    )
    rows = [
        [
            number,
            f"{cluster.fraction:.2%}",
            f"{cluster.median_novelty:.1f}",
            audit.get_subclass_name(cluster.nearest_subclass),
            "likely" if cluster.is_missing_class else "no",
        ]
        for number, cluster in enumerate(novelty_map.clusters, start=1)
    ]
    header = ["Kind", "Share of the image", "Unfamiliarity", "Nearest class", "Missed class"]
    return render_section(
        "Places unlike any training class",
        render_tag(
            "p",
            f"{format_percent(novelty_map.novel_fraction)} of the image is further from the "
            f"training samples than {COVERAGE_QUANTILE:.0%} of held-out samples are, allowing for "
            "how much the image varies there. Patches are where the next samples should go.",
        ),
        render_tag("img", src=image_uri, alt="Map of unfamiliar places", class_="map"),
        render_legend(_NOVELTY_COLORS.items()),
        render_table(header, rows) if rows else "",
    )


def _render_signature_section(audit: TrainingAudit, band_numbers: list[int]) -> Markup:
    training, used_bands = audit.training_set, audit.projection.used_bands
    subclass_masks = [
        training.subclass_labels == index for index in range(len(training.subclass_to_class))
    ]
    subclasses = [
        replace(training.classes[label], name=audit.get_subclass_name(index))
        for index, label in enumerate(training.subclass_to_class)
    ]
    means = np.array([training.values[mask].mean(axis=0, dtype=float) for mask in subclass_masks])[
        :, used_bands
    ]
    std, axis_label = training.values.std(axis=0, dtype=float)[used_bands], "Mean"
    if std.max() > 50 * std.min() and not audit.projection.is_reduced:
        means, axis_label = (means - means.mean(axis=0)) / std, "Standardised mean"
    rows = (
        [
            render_swatch(map_class.name, map_class.color),
            f"{len(np.unique(training.feature_ids[mask])):,}",
            f"{training.weights[mask].sum():,.0f}",
        ]
        for map_class, mask in zip(subclasses, subclass_masks, strict=True)
    )
    signature_plot = render_signature_plot(
        subclasses, means, [band_numbers[band] for band in used_bands], axis_label
    )
    return render_section(
        "Class signatures", signature_plot, render_table(["Class", "Features", "Pixels"], rows)
    )


def _render_scatter_section(
    audit: TrainingAudit, band_labels: list[str], band_pair: Sequence[int] | None
) -> Markup:
    training = audit.training_set
    sample_indices = subsample_by_class(training.labels, training.feature_ids, _MAX_POINTS, 0)
    values, labels = training.values[sample_indices].astype(float), training.labels[sample_indices]
    suspect_mask = np.isin(
        training.feature_ids[sample_indices], [error.feature_index for error in audit.suspects]
    )

    def render_scatter_plot(points: np.ndarray, x_label: str, y_label: str) -> Markup:
        plot_axes = PlotAxes(compute_ticks(points[:, 0]), compute_ticks(points[:, 1]), 440)
        xs, ys = plot_axes.scale_x(points[:, 0]), plot_axes.scale_y(points[:, 1])
        outline_style = {"r": 4, "style": "stroke:#000;stroke-width:1.5"}
        markers = [
            render_tag(
                "circle",
                cx=xs[index],
                cy=ys[index],
                fill=training.classes[labels[index]].color,
                **(outline_style if suspect_mask[index] else {"r": 2.5}),
            )
            for index in np.argsort(suspect_mask, kind="stable")
        ]
        return plot_axes.render_plot(markers, x_label, y_label)

    plots, used_bands = [], audit.projection.used_bands
    first, second = band_pair or used_bands[_select_best_band_pair(values[:, used_bands], labels)]
    plots.append(
        render_scatter_plot(values[:, [first, second]], band_labels[first], band_labels[second])
    )
    whitened = (
        audit.X[sample_indices]
        @ estimate_pooled_covariance(audit.X, training.subclass_labels).whitening.T
    )
    if whitened.shape[1] > 2:
        means = np.array([whitened[labels == label].mean(axis=0) for label in np.unique(labels)])
        # With two classes the second axis is undetermined, so pixel variance breaks the tie.
        axes = np.linalg.eigh(np.cov(means.T, bias=True) + 1e-6 * np.cov(whitened.T))[1][:, :-3:-1]
        plots.append(render_tag("h3", "All bands, seen from where the classes lie furthest apart"))
        plots.append(
            render_scatter_plot(whitened @ axes, "First discriminant", "Second discriminant")
        )
    return render_section(
        "Scatter plots",
        render_tag(
            "p",
            "Dots are training pixels.",
            " Those of suspects are ringed." * bool(suspect_mask.any()),
        ),
        render_legend((map_class.name, map_class.color) for map_class in training.classes),
        *plots,
    )


def _select_best_band_pair(values: np.ndarray, labels: np.ndarray) -> list[int]:
    """Return the two bands with the lowest Wilks's lambda (relative within-class variance)."""
    residuals = values.copy()
    for label in np.unique(labels):
        residuals[labels == label] -= values[labels == label].mean(axis=0)

    def compute_pair_determinants(rows: np.ndarray) -> np.ndarray:
        scatter = rows.T @ rows
        return (1 + 1e-6) * np.outer(scatter.diagonal(), scatter.diagonal()) - scatter**2 + 1e-300

    wilks = compute_pair_determinants(residuals) / compute_pair_determinants(
        values - values.mean(axis=0)
    )
    np.fill_diagonal(wilks, np.inf)
    return sorted(divmod(int(wilks.argmin()), len(wilks)))


def _render_separability_section(audit: TrainingAudit) -> Markup:
    distances = audit.separability.jeffries_matusita
    divergences, pairs = audit.separability.transformed_divergence, audit.list_subclass_pairs()
    rows = [
        [
            " – ".join(map(audit.get_subclass_name, pair)),
            f"{distances[pair]:.3f}",
            render_bar(distances[pair] / 4),
            f"{divergences[pair]:.3f}",
            classify_separability(distances[pair]),
        ]
        for pair in pairs[:_MAX_ROWS]
    ]
    header = ["Pair", "Jeffries-Matusita", "", "Transformed divergence", "Separability"]
    overflow = render_details(
        f"The next {len(rows) - 21} pairs", render_table(header, rows[21:]), False
    )
    return render_section(
        "Separability",
        render_tag("p", "From 0, for identical classes, to 2, for classes that never overlap."),
        join_markup([render_table(header, rows[:21]), overflow if rows[21:] else ""]),
    )
