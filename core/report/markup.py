"""HTML in which text is escaped unless it is already `Markup`."""

from __future__ import annotations

import html
import math
import re
from collections.abc import Iterable, Sequence
from operator import sub

import numpy as np

# With more bands than this, tables are collapsed or shown as images.
MAX_TABULATED_BANDS = 16
# In ems: a printed page's width, the widest table that is legible on it, and a cell's margins.
_PAGE_WIDTH_EM, _MAX_TABLE_WIDTH_EM, _CELL_PADDING_EM = 60, 100, 1.4
_MAX_NARROW_COLUMNS, _ROWS_PER_PAGE = 6, 25


class Markup(str):
    """HTML that is inserted into a page without escaping."""


def join_markup(fragments: Iterable[object]) -> Markup:
    """Concatenate `fragments`, escaping those that are not `Markup`."""
    return Markup(
        "".join(
            fragment if isinstance(fragment, Markup) else html.escape(str(fragment))
            for fragment in fragments
        )
    )


def render_tag(name: str, *children: object, **attributes: object) -> Markup:
    """Render an element; `class_` becomes `class`, and `text_anchor` becomes `text-anchor`."""
    attribute_text = "".join(
        f' {key.rstrip("_").replace("_", "-")}="{html.escape(str(value))}"'
        for key, value in attributes.items()
    )
    closing = "" if name == "img" else f"</{name}>"
    return Markup(f"<{name}{attribute_text}>{join_markup(children)}{closing}")


def render_table(header: Sequence[object], rows: Iterable[Sequence[object]]) -> Markup:
    """Render a table whose rows each start with a heading.

    To fit a printed page, a wide table gets rotated column headings and a smaller font, and a still
    wider one is split into several.
    """
    row_lists = [list(row) for row in rows]
    header_widths = [_estimate_cell_width(cell) for cell in header]
    widths = [
        max((_estimate_cell_width(cells[index], index > 0) for cells in row_lists), default=0)
        for index in range(len(header))
    ]
    total_width = sum(map(max, header_widths, widths)) + _CELL_PADDING_EM * len(header)
    if total_width <= _PAGE_WIDTH_EM or len(header) <= _MAX_NARROW_COLUMNS:
        return _render_single_table(header, row_lists, total_width, "")
    is_rotated = max(map(sub, header_widths[1:], widths[1:])) > 1
    widths = [max(width, 1.5) + _CELL_PADDING_EM / 2 for width in widths]
    widths[0] = max(widths[0], header_widths[0] + _CELL_PADDING_EM / 2)
    table_count = math.ceil(sum(widths[1:]) / max(_MAX_TABLE_WIDTH_EM - widths[0], _PAGE_WIDTH_EM))
    return join_markup(
        _render_single_table(
            [header[index] for index in columns],
            [[cells[index] for index in columns] for cells in row_lists],
            sum(widths[index] for index in columns),
            "wide turned" if is_rotated else "wide",
        )
        for columns in ([0, *chunk] for chunk in np.array_split(range(1, len(header)), table_count))
    )


def _render_single_table(
    header: Sequence[object], rows: list[list[object]], width_em: float, css_class: str
) -> Markup:
    header_row = render_tag(
        "tr", *(render_tag("th", render_tag("span", cell), scope="col") for cell in header)
    )
    body = (
        render_tag(
            "tr",
            render_tag("th", heading, scope="row"),
            *(render_tag("td", cell) for cell in cells),
        )
        for heading, *cells in rows
    )
    table = render_tag(
        "table",
        render_tag("thead", header_row),
        *body,
        class_=css_class,
        style=f"--ems:{width_em:.0f}",
    )
    return render_tag(
        "div", table, class_="scroll long" if len(rows) > _ROWS_PER_PAGE else "scroll"
    )


def _estimate_cell_width(cell: object, can_wrap: bool = True) -> float:
    """Return the approximate minimum width of a cell, in ems of a wide font."""
    text = (
        html.unescape(re.sub("<[^>]*>", "", cell.replace("</i>", "xx")))
        if isinstance(cell, Markup)
        else str(cell)
    )
    return 0.64 * max(map(len, text.split(" ") if can_wrap else [text]))


def render_swatch(name: str, color: str) -> Markup:
    """Render `name` after a square of `color`."""
    return join_markup(
        [render_tag("i", class_="swatch", style=f"background:{color or 'none'}"), name]
    )


def format_percent(fraction: float) -> str:
    """Format a fraction as a percentage with one decimal, or NaN as a dash."""
    return "–" if math.isnan(fraction) else f"{fraction:.1%}"


def format_number(value: float, step: float = 0) -> str:
    """Format with four significant digits, or more if needed to resolve `step`."""
    step_digits = math.log10(abs(value) / step) if 0 < step < abs(value) else 0
    integer_digits = math.log10(abs(value)) + 1 if 1 <= abs(value) < 1e12 else 0
    return f"{value:.{max(4, int(integer_digits), int(step_digits) + 3)}g}"


def render_section(title: str, *content: object) -> Markup:
    """Render a section with a heading."""
    return render_tag("section", render_tag("h2", title), *content)


def render_details(summary: str, content: Markup, is_open: bool) -> Markup:
    """Render a collapsible element."""
    return render_tag(
        "details", render_tag("summary", summary), content, **({"open": ""} if is_open else {})
    )


def render_legend(entries: Iterable[tuple[str, str]]) -> Markup:
    """Render (name, color) entries as a legend."""
    return render_tag(
        "ul", *(render_tag("li", render_swatch(*entry)) for entry in entries), class_="legend"
    )
