"""Qt5 usage that fails under QGIS 4's Qt6, detected by resolving each name in QGIS."""

import ast
import enum
from importlib import import_module
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
REMOVED_NAMES = {
    *("exec_", "print_", "QRegExp", "QRegExpValidator", "QDesktopWidget", "QTextCodec", "qApp"),
    *("qRegisterResourceData", "toTime_t", "fromTime_t", "setMargin"),
}


def is_enum_member(value):
    return isinstance(value, enum.Enum) or type(type(value)).__name__ == "enumtype"


def find_qt6_violations(source):
    nodes, imported_objects = list(ast.walk(ast.parse(source))), {}
    for node in nodes:
        if isinstance(node, (ast.Import, ast.ImportFrom)):
            module = getattr(node, "module", None) or ""
            for alias in node.names:
                if (module or alias.name).startswith(
                    ("PyQt", "sip")
                ) or alias.name in REMOVED_NAMES:
                    yield ast.unparse(node)
                elif module.startswith("qgis"):
                    parent = import_module(module)
                    imported = getattr(parent, alias.name, None) or import_module(
                        f"{module}.{alias.name}"
                    )
                    imported_objects[alias.asname or alias.name] = imported

    def resolve_node(node):
        if isinstance(node, ast.Attribute):
            return getattr(resolve_node(node.value), node.attr, None)
        return imported_objects.get(getattr(node, "id", None))

    for node in nodes:
        if isinstance(node, ast.Attribute):
            parent, value = resolve_node(node.value), resolve_node(node)
            is_unscoped = is_enum_member(value) and parent is not type(value)
            is_variant_type = getattr(value, "__qualname__", "") == "QVariant.Type"
            if is_unscoped or is_variant_type or node.attr in REMOVED_NAMES:
                yield ast.unparse(node)


def test_source_has_no_qt6_violations():
    files = [*ROOT.glob("*.py"), *(ROOT / "algorithms").rglob("*.py")]
    violations = [
        (file.name, violation)
        for file in files
        for violation in find_qt6_violations(file.read_text("utf-8"))
    ]
    assert len(files) > 10 and not violations


@pytest.mark.parametrize(
    "source",
    [
        "from PyQt5.QtCore import Qt",
        "from qgis.PyQt.QtCore import Qt; Qt.DirectConnection",
        "from qgis.PyQt import QtCore; QtCore.QVariant.Int",
        "from qgis.PyQt.QtCore import QVariant; QVariant.Type.Int",
        "from qgis.core import QgsProcessing; QgsProcessing.TypeRaster",
        "loop.exec_()",
    ],
)
def test_qt5_only_usage_is_detected(source):
    assert list(find_qt6_violations(source))
