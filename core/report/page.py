"""The classification report: one HTML page that needs no other file."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from string import Template

import numpy as np

from ..accuracy.matrix import ErrorMatrix
from ..legend import UNCLASSIFIED
from ..model.model import Model
from ..parameters import get_params
from ..raster.thumbnail import Preview
from .accuracy import render_accuracy_sections, render_accuracy_summary
from .markup import (
    MAX_TABULATED_BANDS,
    Markup,
    format_number,
    join_markup,
    render_details,
    render_legend,
    render_section,
    render_table,
    render_tag,
)
from .model_details import render_model_sections
from .plots import render_signature_plot
from .profiles import render_profile_plots

_TEMPLATE_PATH = Path(__file__).parents[2] / "resources" / "report.html"


def render_classification_report(
    model: Model,
    matrix: ErrorMatrix,
    preview: Preview | None,
    log_messages: Sequence[tuple[str, str]],
    regions_section: Markup | None = None,
    selection_section: Markup | None = None,
) -> str:
    """Return the HTML page of a classification."""
    sections = [
        render_accuracy_summary(matrix),
        render_warning_list(log_messages),
        _render_map_section(model, preview) if preview else "",
        selection_section or "",
        *render_accuracy_sections(matrix),
        _render_signature_section(model),
        regions_section or "",
        *render_model_sections(model),
        _render_method_section(model, [text for level, text in log_messages if level == "info"]),
    ]
    return render_page(f"{model.predictor.classifier.info.title}: classification report", sections)


def render_page(title: str, sections: Sequence[str]) -> str:
    """Fill the page template. Each section is `Markup` or an empty string."""
    template = Template(_TEMPLATE_PATH.read_text(encoding="utf-8"))
    return template.substitute(title=join_markup([title]), body="\n".join(sections))


def render_warning_list(log_messages: Sequence[tuple[str, str]]) -> str:
    """Render the warning-level messages, or an empty string if there are none."""
    items = [render_tag("li", text) for level, text in log_messages if level == "warning"]
    return render_tag("ul", *items, class_="warnings") if items else ""


def _render_model_legend(model: Model, include_unclassified: bool = False) -> Markup:
    entries = [(map_class.name, map_class.color) for map_class in model.predictor.classes]
    return render_legend(entries + [(UNCLASSIFIED, "#000000")] * include_unclassified)


def _render_map_section(model: Model, preview: Preview) -> Markup:
    image = render_tag("img", src=preview.to_data_uri(), alt="Preview of the map", class_="map")
    legend = _render_model_legend(model, preview.has_unclassified)
    return render_section(
        "Map", image, legend, render_tag("p", preview.grid.format_summary(), class_="small")
    )


def _render_signature_section(model: Model) -> Markup:
    predictor, means, axis_label = model.predictor, model.signatures.means, "Mean"
    deviations = model.signatures.stds
    band_numbers = (model.band_indices + 1).tolist()
    total_std = np.sqrt(means.var(axis=0) + (deviations**2).mean(axis=0))
    feature_std = total_std[predictor.band_columns]
    if feature_std.max() > 50 * feature_std.min():
        means, axis_label = (
            (means - means.mean(axis=0)) / np.where(total_std, total_std, 1),
            "Standardised mean",
        )
    rows = [["Training pixels", *(f"{count:,.0f}" for count in predictor.class_counts)]]
    for band, label in enumerate(model.band_labels):
        pairs = zip(model.signatures.means[:, band], deviations[:, band], strict=True)
        cells = (
            f"{format_number(mean, deviation)} ±\xa0{format_number(deviation)}"
            for mean, deviation in pairs
        )
        rows.append([f"{band_numbers[band]}. {label}", *cells])
    table = render_table(["Band", *(map_class.name for map_class in predictor.classes)], rows)
    read_bands = [model.bands[index] for index in model.band_indices]
    return render_section(
        "Class signatures",
        *(
            render_profile_plots(predictor.classes, model.signatures.means, read_bands)
            or [render_signature_plot(predictor.classes, means, band_numbers, axis_label)]
        ),
        _render_model_legend(model),
        render_details(
            "Means and standard deviations", table, len(band_numbers) <= MAX_TABULATED_BANDS
        ),
    )


def _render_method_section(model: Model, log: Sequence[str]) -> Markup:
    predictor = model.predictor
    priors = None
    if predictor.priors is not None:
        pairs = zip(predictor.classes, predictor.priors, strict=True)
        priors = "; ".join(f"{map_class.name} {prior:.3g}" for map_class, prior in pairs)
    settings = get_params(predictor.classifier.clone_with_best_params())
    settings |= {
        name: value for name, value in get_params(predictor.classifier).items() if value is not None
    }
    if model.context.context == "mrf":
        settings |= {"CONTEXT": "mrf"} | get_params(model.context)
    settings |= {
        "FEATURES": model.feature_set_name if predictor.derived_features else None,
        "SCALING": model.scaling,
        "PRIORS": priors,
        "REJECT": predictor.reject_threshold,
        "SEED": model.seed,
    }
    rows = [
        [name, format_number(value) if isinstance(value, float) else value]
        for name, value in settings.items()
        if value is not None
    ]
    return render_section(
        "Method",
        render_table(["Setting", "Value"], rows),
        render_tag("ul", *(render_tag("li", text) for text in log)),
    )
