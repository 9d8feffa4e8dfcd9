"""Supervised methods. They operate on arrays, and import without GDAL."""

from .artmap import FuzzyArtmap
from .associative_memory import AssociativeMemory
from .base import Classifier
from .cnn import ConvolutionalNetwork
from .decision_tree import DecisionTree
from .ensemble import Ensemble
from .gradient_boosting import GradientBoosting
from .knn import NearestNeighbors
from .local_linear_map import LocalLinearMap
from .lvq import VectorQuantization
from .maximum_likelihood import MaximumLikelihood
from .minimum_distance import MinimumDistance
from .mlp import MultilayerPerceptron
from .parallelepiped import Parallelepiped
from .perceptron import Perceptron
from .pnn import ProbabilisticNetwork
from .polynomial import Polynomial
from .random_forest import RandomForest
from .rbf_network import RadialBasisNetwork
from .svm import SupportVectorMachine

CLASSIFIERS: dict[str, type[Classifier]] = {
    method.info.id: method
    for method in (
        MinimumDistance,
        MaximumLikelihood,
        Parallelepiped,
        Polynomial,
        NearestNeighbors,
        SupportVectorMachine,
        DecisionTree,
        RandomForest,
        GradientBoosting,
        Perceptron,
        MultilayerPerceptron,
        ProbabilisticNetwork,
        RadialBasisNetwork,
        LocalLinearMap,
        VectorQuantization,
        FuzzyArtmap,
        AssociativeMemory,
        ConvolutionalNetwork,
        Ensemble,
    )
}
