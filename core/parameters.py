"""Parameters, each declared once as a dataclass field.

The declaration gives the Processing parameter's name, its help, its entry in the reference and the
validation of its value. The name is public and is stored in model files; the field's is not.
"""

from __future__ import annotations

import dataclasses
import functools
import math
import numbers
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from .errors import ThematicaError

Parameterized = TypeVar("Parameterized")


@dataclass(frozen=True)
class ParameterSpec:
    """The type, default and valid values of a parameter. A default of None makes it optional."""

    value_type: type
    label: str
    default: Any
    help: str
    options: tuple[str, ...] = ()
    min_value: float = -math.inf
    max_value: float = math.inf
    advanced: bool = True

    def parse_value(self, name: str, value: object) -> Any:
        """Convert an entered or stored value to `value_type`; None or blank gives the default.

        Raises:
            ThematicaError: The value is invalid. The message refers to the parameter as `name`.
        """
        text = "" if value is None else str(value).strip()
        if not text:
            return self.default
        if self.options:
            return self._parse_option(name, text.lower())
        if self.value_type is bool:
            if text.lower() not in _BOOLEAN_VALUES:
                raise ThematicaError(f"{name} must be true or false, not '{text}'.")
            return _BOOLEAN_VALUES[text.lower()]
        if self.value_type is str:
            return text
        number = parse_number(text, name)
        if not self._is_valid_number(number):
            noun = "whole number" if self.value_type is int else "number"
            raise ThematicaError(f"{name} must be a {noun} {self.range_text}, not {text}.")
        return self.value_type(number)

    def normalize_value(self, name: str, value: Any) -> Any:
        """Return `parse_value(name, value)`, but never round a valid number through its text."""
        if value is self.default:
            return value
        is_number = type(value) is not bool and isinstance(value, (float, int, numbers.Real))
        if is_number and self.value_type in (int, float) and self._is_valid_number(value):
            return self.value_type(value)
        return self.parse_value(name, value)

    @property
    def range_text(self) -> str:
        return f"from {self.min_value:.10g} to {self.max_value:.10g}"

    def _is_valid_number(self, number: float) -> bool:
        in_range = self.min_value <= number <= self.max_value and abs(number) != math.inf
        return in_range and not (self.value_type is int and number % 1)

    def _parse_option(self, name: str, text: str) -> str:
        if text in self.options:
            return text
        # The graphical modeler passes an option's index, so options are only ever appended.
        if text.isdecimal() and int(text) < len(self.options):
            return self.options[int(text)]
        raise ThematicaError(f"{name} must be one of {', '.join(self.options)}, not '{text}'.")


_BOOLEAN_VALUES = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


def define_parameter(
    name: str, value_type: type, label: str, default: Any, help: str, **spec_fields: Any
) -> Any:
    """Return a dataclass field whose metadata holds the public `name` and a `ParameterSpec`."""
    spec = ParameterSpec(value_type, label, default, help, **spec_fields)
    return dataclasses.field(default=default, metadata={"name": name, "spec": spec})


def redefine_parameter(parameter_class: type, name: str, **spec_fields: Any) -> Any:
    """Return a field for a subclass that changes the spec of the parameter `name`."""
    spec = dataclasses.replace(get_parameter_specs(parameter_class)[name], **spec_fields)
    return dataclasses.field(default=spec.default, metadata={"name": name, "spec": spec})


def get_parameter_specs(parameterized: Any) -> dict[str, ParameterSpec]:
    """Return the specs of a dataclass or its instance, by public parameter name."""
    return {
        field.metadata["name"]: field.metadata["spec"]
        for field in dataclasses.fields(parameterized)
        if "spec" in field.metadata
    }


def parse_parameters(
    parameter_class: type[Parameterized], values: Mapping[str, object]
) -> Parameterized:
    """Build a `parameter_class` from `values` keyed by public name; other keys are ignored."""
    field_names = _get_field_names(parameter_class)
    return parameter_class(
        **{
            field_names[name]: spec.parse_value(name, values.get(name))
            for name, spec in get_parameter_specs(parameter_class).items()
        }
    )


def get_params(instance: object) -> dict[str, Any]:
    """Return the parameter values by public name: the inverse of `parse_parameters`."""
    return {name: getattr(instance, field) for name, field in _get_field_names(instance).items()}


def validate_fields(instance: object) -> None:
    """Validate and normalize, in place, each `define_parameter` field of a dataclass instance.

    Call it from `__post_init__`. The dataclass may be frozen.

    Raises:
        ThematicaError: A value is invalid. The message names the Python field.
    """
    parameter_class: type = type(instance)
    for field_name, spec in _list_field_specs(parameter_class):
        value = getattr(instance, field_name)
        normalized = spec.normalize_value(field_name, value)
        if normalized is not value:
            object.__setattr__(instance, field_name, normalized)


@functools.cache
def _list_field_specs(parameter_class: type) -> tuple[tuple[str, ParameterSpec], ...]:
    fields = dataclasses.fields(parameter_class)
    return tuple(
        (field.name, field.metadata["spec"]) for field in fields if "spec" in field.metadata
    )


def _get_field_names(parameterized: Any) -> dict[str, str]:
    fields = dataclasses.fields(parameterized)
    return {field.metadata["name"]: field.name for field in fields if "name" in field.metadata}


def parse_number(text: str, error_location: str) -> float:
    """Parse a finite number written with a decimal point or a decimal comma."""
    if re.fullmatch(r"[+-]?[1-9]\d{0,2},\d{3}", text):
        raise ThematicaError(
            f"{error_location}: '{text}' is ambiguous; write {text.replace(',', '')} "
            f"or {text.replace(',', '.')}."
        )
    try:
        number = float(text.replace(",", ".").replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        number = math.nan
    if not math.isfinite(number):
        raise ThematicaError(f"{error_location}: '{text}' is not a number.")
    return number
