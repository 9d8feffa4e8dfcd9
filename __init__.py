"""Thematica: thematic maps and their accuracy from remote-sensing imagery, in QGIS and Python.

Each public name is imported on first use, so that loading the plugin imports nothing.
"""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .core.accuracy.matrix import ErrorMatrix
    from .core.api.algorithms import run_algorithm
    from .core.api.inputs import ImageStack, Samples, extract_samples, open_stack
    from .core.api.models import Model, cross_validate, load_model, train_model
    from .core.api.outputs import PredictionResult, predict_raster, write_table
    from .core.errors import ThematicaError
    from .core.estimators.classifiers import (
        AssociativeMemory,
        Classifier,
        ConvolutionalNetwork,
        DecisionTree,
        Ensemble,
        FuzzyArtmap,
        GradientBoosting,
        LocalLinearMap,
        MaximumLikelihood,
        MinimumDistance,
        MultilayerPerceptron,
        NearestNeighbors,
        Parallelepiped,
        Perceptron,
        Polynomial,
        ProbabilisticNetwork,
        RadialBasisNetwork,
        RandomForest,
        SupportVectorMachine,
        VectorQuantization,
    )
    from .core.estimators.clusterers import (
        Clusterer,
        FuzzyArt,
        FuzzyCMeans,
        Isodata,
        KMeans,
        KohonenMap,
    )
    from .core.feedback import Feedback
    from .core.legend import MapClass
    from .core.options.mrf import ContextOptions
    from .core.tables import Table
    from .plugin import ThematicaPlugin

__all__ = [
    "AssociativeMemory", "Classifier", "Clusterer", "ContextOptions", "ConvolutionalNetwork",
    "DecisionTree", "Ensemble", "ErrorMatrix", "Feedback", "FuzzyArt", "FuzzyArtmap", "FuzzyCMeans",
    "GradientBoosting", "ImageStack", "Isodata", "KMeans", "KohonenMap", "LocalLinearMap",
    "MapClass", "MaximumLikelihood", "MinimumDistance", "Model", "MultilayerPerceptron",
    "NearestNeighbors", "Parallelepiped", "Perceptron", "Polynomial", "PredictionResult",
    "ProbabilisticNetwork", "RadialBasisNetwork", "RandomForest", "Samples", "SupportVectorMachine",
    "Table", "ThematicaError", "VectorQuantization", "cross_validate", "extract_samples",
    "load_model", "open_stack", "predict_raster", "run_algorithm", "train_model", "write_table",
]  # fmt: skip

# The public names of each module of `core`.
_EXPORTS = {
    "accuracy.matrix": ("ErrorMatrix",),
    "api.algorithms": ("run_algorithm",),
    "api.inputs": ("ImageStack", "Samples", "extract_samples", "open_stack"),
    "api.models": ("Model", "cross_validate", "load_model", "train_model"),
    "api.outputs": ("PredictionResult", "predict_raster", "write_table"),
    "errors": ("ThematicaError",),
    "estimators.classifiers": (
        "AssociativeMemory", "Classifier", "ConvolutionalNetwork", "DecisionTree", "Ensemble",
        "FuzzyArtmap", "GradientBoosting", "LocalLinearMap", "MaximumLikelihood", "MinimumDistance",
        "MultilayerPerceptron", "NearestNeighbors", "Parallelepiped", "Perceptron", "Polynomial",
        "ProbabilisticNetwork", "RadialBasisNetwork", "RandomForest", "SupportVectorMachine",
        "VectorQuantization",
    ),
    "estimators.clusterers": (
        "Clusterer", "FuzzyArt", "FuzzyCMeans", "Isodata", "KMeans", "KohonenMap",
    ),
    "feedback": ("Feedback",),
    "legend": ("MapClass",),
    "options.mrf": ("ContextOptions",),
    "tables": ("Table",),
}  # fmt: skip


def classFactory(iface: object) -> ThematicaPlugin:
    """Create the plugin. This is the entry point of QGIS, which only this function imports."""
    from .plugin import ThematicaPlugin

    return ThematicaPlugin(iface)


# Hidden from type checkers, which would otherwise accept every misspelled name.
if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        for module_name, exported_names in _EXPORTS.items():
            if name in exported_names:
                globals()[name] = getattr(import_module(f".core.{module_name}", __name__), name)
                return globals()[name]
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
