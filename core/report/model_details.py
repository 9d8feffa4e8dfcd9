"""The report's sections on a fitted model's parameters, for the methods that expose them."""

from __future__ import annotations

import numpy as np

from ..estimators.capabilities import (
    SupportsCovariances,
    SupportsFeatureImportances,
    SupportsLearningCurve,
    SupportsRuleExport,
)
from ..estimators.classifiers.ensemble import Ensemble
from ..model.model import Model
from ..rules.export import format_rounded_rules
from .clusters import render_cluster_section, render_kohonen_section
from .markup import (
    MAX_TABULATED_BANDS,
    Markup,
    format_number,
    format_percent,
    render_details,
    render_section,
    render_table,
    render_tag,
)
from .plots import render_bar, render_correlation_heatmap, render_learning_curve

_MAX_EXPANDED_LINES = 60


def render_model_sections(model: Model) -> list[Markup]:
    """Render the method-specific sections; those that do not apply are empty."""
    renderers = (
        _render_member_section,
        render_cluster_section,
        render_kohonen_section,
        _render_covariance_section,
        _render_learning_curve_section,
        _render_rules_section,
        _render_importance_section,
    )
    return [render(model) for render in renderers]


def _render_member_section(model: Model) -> Markup:
    if not isinstance(ensemble := model.predictor.classifier, Ensemble):
        return Markup()
    header = ["Member", "Features", "Share of the vote", "Accuracy", "The others' accuracy"]
    rows = [
        [title, count, *map(format_percent, fractions)]
        for title, count, *fractions in ensemble.list_contributions()
    ]
    caption = (
        "The accuracies are on a sample of held-out training areas, before smoothing, and serve "
        "only to compare the members. Such areas favour members that see a pixel's surroundings; "
        "the others matter most on boundaries and narrow shapes."
    )
    return render_section("Members", render_table(header, rows), render_tag("p", caption))


def _render_learning_curve_section(model: Model) -> Markup:
    classifier = model.predictor.classifier
    if not isinstance(classifier, SupportsLearningCurve):
        return Markup()
    curve = classifier.get_learning_curve()
    if not len(curve) or curve.shape[1] not in (2, 3):
        return Markup()
    held_out_note = (
        " Where the error on held-out features rises while the other still falls, the network is "
        "over-training."
    )
    caption = "The share of pixels misclassified after each pass." + held_out_note * (
        curve.shape[1] > 2
    )
    return render_section("Learning curve", render_tag("p", caption), render_learning_curve(curve))


def _render_rules_section(model: Model) -> Markup:
    predictor = model.predictor
    if predictor.derived_features or not isinstance(predictor.classifier, SupportsRuleExport):
        return Markup()
    text = format_rounded_rules(model)
    line_count = text.count("\n") + 1
    return render_section(
        "Rules",
        render_details(
            f"{line_count:,} lines", render_tag("pre", text), line_count <= _MAX_EXPANDED_LINES
        ),
    )


def _render_covariance_section(model: Model) -> Markup:
    predictor, elements = model.predictor, []
    if predictor.derived_features or not isinstance(predictor.classifier, SupportsCovariances):
        return Markup()
    gain, band_numbers = (
        predictor.scaler.gain,
        (model.band_indices[predictor.scaler.columns] + 1).tolist(),
    )
    matrices = predictor.classifier.get_covariances()
    class_indices = [
        None if class_index is None else predictor.subclass_to_class[class_index]
        for class_index, _ in matrices
    ]
    for index, (class_index, (_, matrix)) in enumerate(zip(class_indices, matrices, strict=True)):
        name = (
            "Pooled over all classes"
            if class_index is None
            else predictor.classes[class_index].name
        )
        if class_indices.count(class_index) > 1:
            name += f", subclass {class_indices[: index + 1].count(class_index)}"
        matrix = matrix / np.outer(gain, gain)
        if len(matrix) > MAX_TABULATED_BANDS:
            elements.append(
                render_tag(
                    "figure", render_correlation_heatmap(matrix), render_tag("figcaption", name)
                )
            )
        else:
            rows = (
                [number, *map(format_number, row)]
                for number, row in zip(band_numbers, matrix, strict=True)
            )
            elements.append(
                render_details(
                    name, render_table(["Band", *band_numbers], rows), len(matrices) == 1
                )
            )
    format_note = (
        "in the bands' own units."
        if len(gain) <= MAX_TABULATED_BANDS
        else "shown as correlations between bands, from −1 (blue) to 1 (red)."
    )
    intro = render_tag("p", f"As the classifier uses them, after any regularisation, {format_note}")
    return render_section("Covariances", intro, *elements) if elements else Markup()


def _render_importance_section(model: Model) -> Markup:
    classifier = model.predictor.classifier
    if not isinstance(classifier, SupportsFeatureImportances):
        return Markup()
    importances = classifier.get_feature_importances()
    if not importances.any():
        return Markup()
    labels = model.feature_labels
    rows = [
        [
            labels[band],
            format_percent(importances[band]),
            render_bar(importances[band] / importances.max()),
        ]
        for band in np.argsort(-importances, kind="stable")
    ]
    overflow = render_details(
        "The other bands", render_table(["Band", "Share", ""], rows[MAX_TABULATED_BANDS:]), False
    )
    return render_section(
        "Band importance",
        render_tag(
            "p", "Each band's share of the trees' decrease in impurity. Similar bands split theirs."
        ),
        render_table(["Band", "Share", ""], rows[:MAX_TABULATED_BANDS]),
        overflow if len(rows) > MAX_TABULATED_BANDS else "",
    )
