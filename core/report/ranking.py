"""A ranking of classifiers: as a table, as a section of a report, and as a report of its own."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from string import Template
from typing import Any, NamedTuple

import numpy as np

from ..accuracy.matrix import ErrorMatrix, convert_nan_to_none
from ..model_selection.ranking import Candidate, RankedCandidate, Ranking
from ..tables import Table
from .markup import (
    Markup,
    format_number,
    format_percent,
    join_markup,
    render_details,
    render_legend,
    render_section,
    render_swatch,
    render_table,
    render_tag,
)
from .plots import compute_ticks

_TEMPLATE_PATH = Path(__file__).parents[2] / "resources" / "report.html"
_WIDTH, _LABEL_WIDTH, _ROW_HEIGHT = 760, 290, 22
_HIGHLIGHT_COLOR, _COMPARABLE_COLOR, _WORSE_COLOR = "#e07b1b", "#3d7ea6", "#9aa5ae"


class CandidateMetrics(NamedTuple):
    """A candidate's error matrix, its training time for one fold, and its prediction speed."""

    matrix: ErrorMatrix
    training_seconds: float
    megapixels_per_second: float


def build_ranking_table(
    ranked_candidates: Sequence[RankedCandidate],
    metrics: Mapping[Candidate, CandidateMetrics] | None = None,
) -> Table:
    """Return a row per candidate, best first; `metrics` adds kappa and timings."""
    columns = {"rank": "int", "method": "str", "context": "str"}
    measures = ["accuracy", "accuracy_ci95", "difference", "difference_ci95"]
    columns |= dict.fromkeys(measures, "float") | {"clearly_worse": "int"}
    if metrics:
        columns |= dict.fromkeys(["kappa", "training_s", "mapping_mpx_s"], "float")
    rows: list[list[Any]] = []
    for rank, ranked in enumerate(ranked_candidates, start=1):
        values = (
            ranked.accuracy.value,
            ranked.accuracy.margin,
            ranked.difference.value,
            ranked.difference.margin,
        )
        rows.append(
            [
                rank,
                *ranked.candidate,
                *map(convert_nan_to_none, values),
                int(ranked.is_significantly_worse),
            ]
        )
        if metrics:
            matrix, seconds, speed = metrics[ranked.candidate]
            rows[-1] += [convert_nan_to_none(matrix.kappa), seconds, speed]
    return Table(columns, rows)


def render_selection_section(reason: str, ranking: Ranking | None, unit_name: str) -> Markup:
    """Render why a method was selected, with the ranking if there is one."""
    if ranking is None:
        return render_section("Why this method", render_tag("p", reason))
    caution = (
        "These scores made the choice, so the highest flatters its method. The accuracy at the top "
        "of this page was measured apart from them."
    )
    return render_section(
        "Why this method",
        render_tag("p", reason),
        _render_ranking_plot(ranking, ranking.selected, "Chosen", unit_name),
        render_details(
            "Scores",
            join_markup([render_tag("p", caution), _render_ranking_table(ranking, {})]),
            False,
        ),
    )


def render_classifier_comparison_report(
    ranking: Ranking,
    metrics: Mapping[Candidate, CandidateMetrics],
    unit_name: str,
    log_messages: Sequence[tuple[str, str]],
) -> str:
    """Return the HTML page that compares classifiers."""
    best, *others = ranking.ranked_candidates
    matrix, comparable_count = (
        metrics[best.candidate].matrix,
        sum(not ranked.is_significantly_worse for ranked in others),
    )
    conclusion = f"{best.candidate.title} is the most accurate in cross-validation, " + (
        "on the classes that could be tested."
        if matrix.is_partial
        else f"at {format_percent(best.accuracy.value)}."
    )
    if comparable_count:
        conclusion += (
            f" Its lead over {comparable_count} other{'s' * (comparable_count > 1)} may be chance."
        )
    elif others:
        conclusion += " Its lead is clear."
    warnings, log = (
        [render_tag("li", text) for level, text in log_messages if level == requested_level]
        for requested_level in ("warning", "info")
    )
    class_table = render_table(
        ["Method", *(render_swatch(entry.name, entry.color) for entry in matrix.classes)],
        (
            [candidate.title, *map(format_percent, result.matrix.f1)]
            for candidate, result in metrics.items()
        ),
    )
    timing_note = (
        "Training is the median time for a fold, searches included. Mapping is on one core, "
        "without reading, writing or smoothing."
    )
    sections = [
        render_tag("p", render_tag("strong", conclusion)),
        render_tag("p", f"Measured on {matrix.total_count:,} pixels by {matrix.source}."),
        render_tag("ul", *warnings, class_="warnings") if warnings else "",
        render_section(
            "Ranking",
            _render_ranking_plot(ranking, best, "Most accurate", unit_name),
            _render_ranking_table(ranking, metrics),
            render_tag("p", timing_note, class_="small"),
        ),
        render_section("F1 by class", class_table),
        render_details("Log", render_tag("ul", *log), False),
    ]
    template = Template(_TEMPLATE_PATH.read_text(encoding="utf-8"))
    return template.substitute(title="Comparison of classifiers", body=join_markup(sections))


def _render_ranking_table(
    ranking: Ranking, metrics: Mapping[Candidate, CandidateMetrics]
) -> Markup:
    def format_points(value: float, margin: float) -> str:
        if math.isnan(value):
            return "–"
        margin_text = "" if math.isnan(margin) else f" ± {100 * margin:.1f}"
        return f"{100 * value:.1f}{margin_text}".replace("-", "\N{MINUS SIGN}")

    header, rows = ["Method", "Accuracy, %", "Against the best, points"], []
    for ranked in ranking.ranked_candidates:
        difference_text = (
            "–"
            if ranked is ranking.ranked_candidates[0]
            else format_points(ranked.difference.value, ranked.difference.margin)
        )
        rows.append(
            [
                ranked.candidate.title,
                format_points(ranked.accuracy.value, ranked.accuracy.margin),
                difference_text,
            ]
        )
        if metrics:
            matrix, seconds, speed = metrics[ranked.candidate]
            kappa = "–" if math.isnan(matrix.kappa) else f"{matrix.kappa:.3f}"
            rows[-1] += [kappa, f"{seconds:.3f}", f"{speed:.3g}"]
    return render_table(header + ["Kappa", "Training, s", "Mapping, Mpx/s"] * bool(metrics), rows)


def _render_ranking_plot(
    ranking: Ranking, highlighted: RankedCandidate, highlight_label: str, unit_name: str
) -> Markup:
    """Plot each candidate's difference from the best, with its confidence interval."""
    differences = 100 * np.nan_to_num(
        [
            [ranked.difference.value, ranked.difference.margin]
            for ranked in ranking.ranked_candidates
        ]
    )
    intervals = differences[:, :1] + differences[:, 1:] * [-1, 0, 1]
    ticks, bottom = compute_ticks(np.append(intervals, -1)), _ROW_HEIGHT * len(intervals) + 6

    def scale_x(values: np.ndarray) -> np.ndarray:
        return np.interp(values, ticks[[0, -1]], [_LABEL_WIDTH, _WIDTH - 20]).round(1)

    elements = []
    for value, x in zip(ticks, scale_x(ticks), strict=True):
        style = {"class_": "grid"} if value else {"stroke": "#55626d"}
        elements.append(render_tag("line", x1=x, x2=x, y1=0, y2=bottom, **style))
        elements.append(
            render_tag("text", format_number(value), x=x, y=bottom + 14, text_anchor="middle")
        )
    for row, (ranked, interval) in enumerate(
        zip(ranking.ranked_candidates, intervals, strict=True)
    ):
        color = (
            _HIGHLIGHT_COLOR
            if ranked is highlighted
            else _WORSE_COLOR
            if ranked.is_significantly_worse
            else _COMPARABLE_COLOR
        )
        (low, middle, high), y = scale_x(interval), _ROW_HEIGHT * row + 14
        elements.append(
            render_tag(
                "text", ranked.candidate.title, x=_LABEL_WIDTH - 10, y=y + 4, text_anchor="end"
            )
        )
        elements.append(
            render_tag("line", x1=low, x2=high, y1=y, y2=y, stroke=color, stroke_width=2.5)
        )
        elements.append(render_tag("circle", cx=middle, cy=y, r=4.5, fill=color))
    axis_label = "Overall accuracy against the best, in percentage points"
    elements.append(
        render_tag(
            "text", axis_label, x=(_LABEL_WIDTH + _WIDTH) // 2, y=bottom + 32, text_anchor="middle"
        )
    )
    caption = (
        f"Bars are paired 95% intervals from {ranking.unit_count:,} held-out {unit_name}s, each "
        "counted as one observation. A bar that reaches 0 may be as good as the best."
    )
    return join_markup(
        [
            render_tag(
                "svg",
                *elements,
                viewBox=f"0 0 {_WIDTH} {bottom + 40}",
                role="img",
                aria_label=axis_label,
            ),
            render_legend(
                [
                    (highlight_label, _HIGHLIGHT_COLOR),
                    ("Not clearly worse", _COMPARABLE_COLOR),
                    ("Clearly worse", _WORSE_COLOR),
                ]
            ),
            render_tag("p", caption, class_="small"),
        ]
    )
