"""A pytest plugin that skips tests that fail because an optional package is not installed.

The default test run does not load it, so a missing package is a failure there.
"""

import re
from importlib.util import find_spec

import pytest

_OPTIONAL_MODULES = ("torch", "transformers", "numba", "llvmlite", "distributed", "qgis")
_MISSING_MODULES = [name for name in _OPTIONAL_MODULES if not find_spec(name)]
_MISSING_MODULE_PATTERN = re.compile(r"(?:No module named '|needs the Python package )(\w+)")


def _skip_if_module_is_missing(report, error):
    if (
        report.failed
        and (match := _MISSING_MODULE_PATTERN.search(error))
        and match[1] in _MISSING_MODULES
    ):
        report.outcome, report.longrepr = "skipped", (report.fspath, 0, f"requires {match[1]}")


@pytest.hookimpl(hookwrapper=True)
def pytest_make_collect_report():
    report = (yield).get_result()
    _skip_if_module_is_missing(report, str(report.longrepr))


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(call):
    _skip_if_module_is_missing((yield).get_result(), str(call.excinfo and call.excinfo.value))
