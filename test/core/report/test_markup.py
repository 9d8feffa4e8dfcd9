"""Tables that must fit a printed page."""

from xml.etree import ElementTree

import pytest

from thematica.core.report.markup import render_table


@pytest.mark.parametrize(("size", "is_single_table"), [(4, True), (16, True), (80, False)])
def test_render_table_splits_only_very_wide_tables_and_repeats_headings(size, is_single_table):
    names = [f"Grassland<{number}>" for number in range(size)]
    rows = ([name, *range(size * index, size * (index + 1))] for index, name in enumerate(names))
    tables = ElementTree.fromstring(f"<p>{render_table(['', *names], rows)}</p>").findall(
        ".//table"
    )
    actual = {}
    for table in tables:
        header, *body_rows = (
            [*map("".join, (cell.itertext() for cell in row))] for row in table.iter("tr")
        )
        for heading, *cells in body_rows:
            actual |= {
                (heading, column): cell for column, cell in zip(header[1:], cells, strict=True)
            }
    expected = [((row, column)) for row in names for column in names]
    assert actual == {headings: str(number) for number, headings in enumerate(expected)}
    assert (len(tables) == 1) == is_single_table
