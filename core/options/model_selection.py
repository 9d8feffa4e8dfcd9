"""Options of model selection: which methods to evaluate, and with which spatial context."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import NamedTuple

from ..errors import ThematicaError, format_list
from ..estimators.classifiers import CLASSIFIERS
from ..parameters import define_parameter
from ..parsing import split_list
from .mrf import ContextOptions

# From simple to complex, which is about the order of their cost. A tie goes to the earlier.
_METHODS_BY_COMPLEXITY = (
    "minimumdistance", "parallelepiped", "maximumlikelihood", "perceptron", "polynomial",
    "decisiontree", "associativememory", "lvq", "locallinearmap", "rbfnetwork", "artmap",
    "randomforest", "knn", "pnn", "svm", "gradientboosting", "mlp", "cnn", "ensemble",
)  # fmt: skip
_QUICK_METHODS = ("minimumdistance", "maximumlikelihood", "polynomial")
_NORMAL_METHODS = (*_QUICK_METHODS, "randomforest", "knn")
DEFAULT_COMPARED_METHODS = (*_NORMAL_METHODS, "svm")
_THOROUGH_METHODS = (
    *DEFAULT_COMPARED_METHODS,
    "locallinearmap",
    "rbfnetwork",
    "pnn",
    "gradientboosting",
    "mlp",
    "cnn",
)


class SearchPreset(NamedTuple):
    """The ensemble's rivals, and the limits on samples and on trees in their trials."""

    methods: tuple[str, ...]
    max_samples: int
    max_search_samples: int
    max_trees: int


SEARCH_PRESETS = {
    "quick": SearchPreset(_QUICK_METHODS, 3_000, 600, 20),
    "normal": SearchPreset(_NORMAL_METHODS, 3_000, 600, 20),
    "thorough": SearchPreset(_THOROUGH_METHODS, 20_000, 20_000, 100),
}


@dataclass
class ClassifyOptions(ContextOptions):
    """Options for selecting the best method automatically."""

    effort: str = define_parameter(
        "EFFORT",
        str,
        "Effort",
        "normal",
        f"quick compares the ensemble with {format_list(_QUICK_METHODS)}. normal adds "
        f"{format_list(_NORMAL_METHODS[len(_QUICK_METHODS) :])}. thorough adds "
        f"{format_list(_THOROUGH_METHODS[len(_NORMAL_METHODS) :])}, uses pretrained features if "
        "they are installed, and takes minutes.",
        options=tuple(SEARCH_PRESETS),
        advanced=False,
    )
    methods: str | None = define_parameter(
        "METHODS",
        str,
        "Methods to try",
        None,
        "Instead of those of the effort, such as svm, randomforest.",
    )
    context: str = define_parameter(
        "CONTEXT",
        str,
        "Spatial context",
        "auto",
        "auto smooths the ensemble, and tries each other method with and without smoothing by a "
        "Markov random field. none never smooths, which keeps single pixels; mrf always does.",
        options=("none", "mrf", "auto"),
    )


@dataclass
class CompareOptions(ContextOptions):
    """Options of `compare_classifiers`."""

    methods: str | None = define_parameter(
        "METHODS",
        str,
        "Methods",
        None,
        f"all, or some of these, separated by commas: {format_list(CLASSIFIERS, 99)}. Left blank: "
        f"{format_list(DEFAULT_COMPARED_METHODS)}, as far as their packages are installed.",
        advanced=False,
    )
    context: str = define_parameter(
        "CONTEXT",
        str,
        "Spatial context",
        "none",
        "mrf smooths every method's map with a Markov random field. both ranks each method with "
        "and without it.",
        options=("none", "mrf", "both"),
        advanced=False,
    )


def parse_method_ids(text: str | None) -> list[str]:
    """Return the ids in a list of method ids or titles; empty for a blank or "all"."""
    ids = {_normalize_method_name(method.info.title): name for name, method in CLASSIFIERS.items()}
    ids |= {name: name for name in CLASSIFIERS}
    method_ids = []
    for item in split_list(re.sub("[;\n\t]", ",", text or "")):
        for word in [item] if _normalize_method_name(item) in ids else item.split():
            if _normalize_method_name(word) in ids:
                method_ids.append(ids[_normalize_method_name(word)])
            elif _normalize_method_name(word) != "all":
                raise ThematicaError(
                    f"METHODS: '{item}' is not a method; choose from "
                    f"{format_list(CLASSIFIERS, 99)}."
                )
    return method_ids


def select_methods(text: str | None, default_methods: tuple[str, ...]) -> list[str]:
    """Return the methods that `text` names, or else `default_methods`, the simplest first."""
    selects_all = re.search(r"\ball\b", (text or "").casefold())
    requested_methods = CLASSIFIERS if selects_all else parse_method_ids(text) or default_methods
    return [
        name
        for name in dict.fromkeys([*_METHODS_BY_COMPLEXITY, *CLASSIFIERS])
        if name in requested_methods
    ]


def _normalize_method_name(text: str) -> str:
    return re.sub(r"^thematica:|[\W_]", "", text.casefold())
