import math
import pkgutil
import sys
from importlib import import_module

import pytest

from thematica.core import kernels
from thematica.core.kernels import WORK_THRESHOLDS, compiled, select_backend


@pytest.fixture(autouse=True)
def clear_backend_cache():
    kernels._import_compiled_module.cache_clear()
    yield
    kernels._import_compiled_module.cache_clear()


@pytest.fixture
def write_glcm_module(tmp_path, monkeypatch):
    """Return a function that replaces the source of `compiled.glcm`."""
    pytest.importorskip("numba")
    monkeypatch.setattr(compiled, "__path__", [str(tmp_path)])
    monkeypatch.delitem(sys.modules, f"{compiled.__name__}.glcm", raising=False)
    return (tmp_path / "glcm.py").write_text


@pytest.mark.parametrize(
    "module_name", [module.name for module in pkgutil.iter_modules(compiled.__path__)]
)
def test_every_compiled_module_imports(module_name):
    pytest.importorskip("numba")
    import_module(f"{compiled.__name__}.{module_name}")


@pytest.mark.parametrize("kernel_name", WORK_THRESHOLDS)
def test_every_threshold_names_a_compiled_module_or_function(kernel_name):
    pytest.importorskip("numba")
    module_name, _, function_name = kernel_name.partition(".")
    backend = select_backend(kernel_name)
    assert backend.__name__ == f"{compiled.__name__}.{module_name}"
    assert not function_name or callable(getattr(backend, function_name))


def test_compiled_form_is_selected_only_above_the_threshold():
    pytest.importorskip("numba")
    assert select_backend("glcm", WORK_THRESHOLDS["glcm"]) is None
    assert select_backend("glcm", WORK_THRESHOLDS["glcm"] + 1) is not None


def test_force_backend_overrides_the_work(force_backend):
    force_backend("numpy")
    assert select_backend("glcm", math.inf) is None
    force_backend("numba")
    assert select_backend("glcm", 0) is not None


def test_unknown_kernel_name_raises():
    with pytest.raises(KeyError, match="glmc"):
        select_backend("glmc")


def test_missing_numba_selects_numpy(monkeypatch):
    monkeypatch.setitem(sys.modules, "numba", None)
    assert select_backend("glcm") is None


@pytest.mark.parametrize("error_name", ["ImportError", "OSError", "AttributeError"])
def test_broken_numba_selects_numpy(tmp_path, monkeypatch, error_name):
    (tmp_path / "numba.py").write_text(f"raise {error_name}")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "numba", raising=False)
    assert select_backend("glcm") is None


def test_incompatible_numba_selects_numpy(write_glcm_module):
    write_glcm_module("from numba.extending import removed_function")
    assert select_backend("glcm") is None


@pytest.mark.parametrize("source", ["from . import moved_module", "from math import removed_name"])
def test_import_error_in_a_kernel_module_propagates(write_glcm_module, source):
    write_glcm_module(source)
    with pytest.raises(ImportError):
        select_backend("glcm")
