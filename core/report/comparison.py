"""The report on two maps."""

from __future__ import annotations

from collections.abc import Sequence

from ..accuracy.change import ChangeMatrix
from ..accuracy.maps import MapReader
from ..accuracy.mcnemar import PairedTest
from ..raster.thumbnail import Preview
from .accuracy import format_amount, format_with_margin, render_cards, render_cross_table
from .assessment import LogMessages, render_log_section, render_map_preview
from .intervals import Series, render_interval_plot
from .markup import Markup, format_percent, render_section, render_swatch, render_table, render_tag
from .page import render_page, render_warning_list


def render_map_comparison_report(
    maps: Sequence[MapReader],
    previews: Sequence[Preview],
    change: ChangeMatrix,
    paired_test: PairedTest | None,
    log_messages: LogMessages,
) -> str:
    """Return the HTML page that compares two maps."""
    values = {"Share that differs": format_percent(change.changed_fraction)}
    if change.has_areas:
        values["Hectares that differ"] = format_amount(change.changed_hectares)
    if change.unclassified_fraction:
        values["Unclassified in either map"] = format_percent(change.unclassified_fraction)
    panels = (
        render_tag(
            "div",
            render_tag("h3", f"{ordinal}: {map_reader.source.name}"),
            render_map_preview(map_reader, preview),
            style="flex:1",
        )
        for ordinal, map_reader, preview in zip(("First", "Second"), maps, previews, strict=True)
    )
    sections = [
        render_cards(values),
        render_warning_list(log_messages),
        _render_paired_test_section(paired_test) if paired_test else "",
        render_section("Maps", render_tag("div", *panels, style="display:flex;gap:1em")),
        _render_change_section(change),
        render_log_section(log_messages),
    ]
    return render_page(f"'{maps[0].source.name}' against '{maps[1].source.name}'", sections)


def _render_paired_test_section(paired_test: PairedTest) -> Markup:
    values = {
        "First map's accuracy": format_percent(paired_test.accuracies[0]),
        "Second map's accuracy": format_percent(paired_test.accuracies[1]),
        "Difference, with its 95% interval": format_with_margin(
            paired_test.difference, paired_test.difference_ci95
        ),
    }
    outcomes = render_cross_table(
        ["First right", "First wrong"],
        ["Second right", "Second wrong"],
        paired_test.outcomes,
        format_amount,
    )
    return render_section(
        "Which is more accurate?",
        render_tag(
            "p", render_tag("strong", paired_test.conclusion), f" This is {paired_test.method}."
        ),
        render_cards(values),
        outcomes,
    )


def _render_change_section(change: ChangeMatrix) -> Markup:
    entry_count, unit = len(change.visible_indices), "Hectares" if change.has_areas else "Pixels"
    entries, cells = change.legend_entries[:entry_count], change.amounts[:entry_count, :entry_count]
    compared = change.amounts[:-1, :-1]
    before, after, unchanged = compared.sum(axis=1), compared.sum(axis=0), compared.diagonal()
    columns = (before, after, before - unchanged, after - unchanged, after - before)
    rows = (
        [
            render_swatch(map_class.name, map_class.color),
            *(format_amount(column[index]) for column in columns),
        ]
        for index, map_class in enumerate(change.classes)
    )
    names = [map_class.name for map_class in entries]
    return render_section(
        "Change",
        render_tag(
            "p",
            f"{unit}, where both maps have a class. These are differences between the maps, so "
            "they hold the errors of both. For real change, assess the change map with a sample.",
        ),
        render_table(["Class", "First map", "Second map", "Loss", "Gain", "Net"], rows),
        render_interval_plot(
            names[: len(compared)], [Series("First map", before), Series("Second map", after)], unit
        ),
        render_tag("h3", "Change matrix"),
        render_tag("p", f"{unit}. Rows are the first map's classes, and columns are the second's."),
        render_cross_table(names, names, cells, format_amount),
    )
