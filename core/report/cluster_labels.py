"""The report of Label clusters."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ..accuracy.matrix import ErrorMatrix
from ..legend import UNCLASSIFIED, MapClass
from ..raster.thumbnail import Preview
from ..samples.cluster_labeling import ClusterLabeling
from .accuracy import render_accuracy_sections, render_accuracy_summary
from .markup import (
    format_percent,
    render_legend,
    render_section,
    render_swatch,
    render_table,
    render_tag,
)
from .page import render_page, render_warning_list


def render_cluster_labeling_report(
    labeling: ClusterLabeling,
    clusters: Sequence[MapClass],
    counts: np.ndarray,
    matrix: ErrorMatrix,
    preview: Preview | None,
    log_messages: Sequence[tuple[str, str]],
) -> str:
    """Return the HTML page; `counts` is the cluster map's `ThematicMap.counts`."""
    entries = [(entry.name, entry.color) for entry in labeling.classes] + [
        (UNCLASSIFIED, "#000000")
    ]
    sections = [render_accuracy_summary(matrix), render_warning_list(log_messages)]
    if preview:
        image = render_tag("img", src=preview.to_data_uri(), alt="Preview of the map", class_="map")
        legend = render_legend(entries if preview.has_unclassified else entries[:-1])
        sections.append(render_section("Map", image, legend))

    header, rows = ["Cluster", "Share of the map", "Class"], []
    if labeling.pixel_counts is not None:
        header += ["", "Training pixels", *(entry.name for entry in labeling.classes)]
    for index, entry in enumerate(clusters):
        row = [
            render_swatch(entry.name, entry.color),
            format_percent(counts[index] / counts[:-1].sum()),
        ]
        row.append(render_swatch(*entries[labeling.labels[index]]))
        if labeling.pixel_counts is not None:
            row += [
                "mixed" if labeling.mixed_mask[index] else "",
                f"{labeling.pixel_counts[index]:,}",
            ]
            row += [
                format_percent(fraction) if fraction else ""
                for fraction in labeling.vote_fractions[index]
            ]
        rows.append(row)
    caption = (
        ""
        if labeling.pixel_counts is None
        else render_tag("p", "With each class's share of the votes.")
    )
    sections.append(render_section("Clusters", caption, render_table(header, rows)))
    return render_page("Label clusters: report", [*sections, *render_accuracy_sections(matrix)])
