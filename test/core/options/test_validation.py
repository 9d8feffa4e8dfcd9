"""Option classes validate their fields when they are constructed from Python."""

import dataclasses
import pkgutil
from importlib import import_module

import pytest

from thematica.core import options
from thematica.core.errors import ThematicaError
from thematica.core.options.majority import MajorityOptions
from thematica.core.options.mrf import ContextOptions, MrfOptions, PottsOptions
from thematica.core.parameters import parse_parameters

OPTION_CLASSES = [
    value
    for module in pkgutil.iter_modules(options.__path__, f"{options.__name__}.")
    for value in vars(import_module(module.name)).values()
    if dataclasses.is_dataclass(value) and value.__module__ == module.name
]


@pytest.mark.parametrize("option_class", OPTION_CLASSES)
def test_defaults_match_an_empty_job(option_class):
    assert option_class() == parse_parameters(option_class, {})


@pytest.mark.parametrize("option_class", OPTION_CLASSES)
def test_invalid_value_raises_an_error_that_names_the_field(option_class):
    for field in dataclasses.fields(option_class):
        spec = field.metadata["spec"]
        if spec.value_type is str and not spec.options:
            continue
        value = spec.max_value + 1 if spec.value_type in (int, float) else "invalid"
        with pytest.raises(ThematicaError, match=f"^{field.name} must be"):
            option_class(**{field.name: value})


@pytest.mark.parametrize("option_class", [PottsOptions, ContextOptions, MrfOptions])
def test_unsupported_neighbor_count_is_rejected_by_every_subclass(option_class):
    with pytest.raises(ThematicaError, match="must be 4, 8, 24"):
        option_class(neighbor_count=5)


def test_even_window_size_is_rejected():
    with pytest.raises(ThematicaError, match="must be odd"):
        MajorityOptions(window_size=4)
