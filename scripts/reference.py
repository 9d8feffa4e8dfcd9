"""Writes docs/reference/algorithms.md from the algorithms' declarations.

python3 scripts/run.py python scripts/reference.py
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import Any

PAGE = Path(__file__).resolve().parents[1] / "docs/reference/algorithms.md"
# A parameter that this many algorithms declare alike is described once.
_MIN_COMMON_COUNT = 5
_KINDS = {
    "multilayer": "layers",
    "raster": "raster",
    "source": "vector layer",
    "extent": "extent",
    "field": "field",
    "file": "file",
    "fileDestination": "file to write",
    "rasterDestination": "raster to write",
    "sink": "layer to write",
    "string": "text",
    "boolean": "true or false",
}
_TABLE_HEADER = "| Parameter | Takes | Default | Meaning |\n|---|---|---|---|"
_INTRODUCTION = """# Algorithm reference

`scripts/reference.py` writes this page from the algorithms' declarations.

An algorithm's id is `thematica:` and the name below. Repeat a parameter to give several layers.
Outside QGIS's dialogs, an optional output is written only if you name it. Parameters that many
algorithms share are [described once](#common-parameters)."""


def render_page() -> str:
    from thematica.algorithms import create_algorithms

    algorithms = create_algorithms()
    for algorithm in algorithms:
        algorithm.initAlgorithm()
    rows = {member.name(): dict(_format_rows(member)) for member in algorithms}
    uses = Counter(pair for algorithm_rows in rows.values() for pair in algorithm_rows.items())
    common: dict[str, str] = {}
    for (name, row), count in uses.most_common():
        if count >= _MIN_COMMON_COUNT:
            common.setdefault(name, row)

    algorithms.sort(key=lambda member: member.group())
    index, parts = ["| Group | Algorithms |\n|---|---|"], []
    for section, members in groupby(algorithms, key=lambda member: member.group()):
        parts.append(f"## {section}")
        links = []
        for member in members:
            links.append(f"[`{member.name()}`](#{member.name()})")
            parts += _format_entry(member, rows[member.name()], common)
        index.append(f"| {section} | {', '.join(links)} |")
    common_table = "\n".join([_TABLE_HEADER, *(common[name] for name in sorted(common))])
    return (
        "\n\n".join([_INTRODUCTION, "\n".join(index), *parts, "## Common parameters", common_table])
        + "\n"
    )


def _format_entry(algorithm: Any, rows: dict[str, str], common: dict[str, str]) -> Iterator[str]:
    yield f"### {algorithm.name()}"
    yield f"**{algorithm.displayName()}.** {algorithm.declaration.help_text}"
    if specific_rows := [row for name, row in rows.items() if common.get(name) != row]:
        yield "\n".join([_TABLE_HEADER, *specific_rows])
    if shared := [f"`{name}`" for name, row in rows.items() if common.get(name) == row]:
        yield f"Common parameters: {', '.join(shared)}."
    if values := [
        f"`{output.name}` ({output.label})"
        for output in algorithm.declaration.create_value_outputs()
    ]:
        yield f"Values: {'; '.join(values)}."


def _format_rows(algorithm: Any) -> Iterator[tuple[str, str]]:
    from qgis.core import Qgis

    settings = algorithm.declaration.get_parameter_specs()
    for parameter in algorithm.parameterDefinitions():
        name, takes = parameter.name(), _KINDS.get(parameter.type(), parameter.type())
        optional = parameter.flags() & Qgis.ProcessingParameterFlag.Optional
        default = "" if optional else "required"
        if setting := settings.get(name):
            if setting.options:
                takes = ", ".join(f"`{option}`" for option in setting.options)
            elif setting.value_type in (int, float):
                takes = f"{'whole ' * (setting.value_type is int)}number {setting.range_text}"
            default = default if setting.default is None else f"`{str(setting.default).lower()}`"
        meaning = f"{parameter.description()}. {parameter.help()}".replace("|", "\\|")
        yield name, f"| `{name}` | {takes} | {default} | {' '.join(meaning.split())} |"


if __name__ == "__main__":
    PAGE.write_text(render_page(), encoding="utf-8")
