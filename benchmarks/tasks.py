"""The speed tasks: what runs, on how many pixels, against whom, and how much faster it must be.

Sizes keep the plugin, and each peer on its crop, busy for about ten seconds on two cores.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import Perceptron, RidgeClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from .command import Usage, run_command
from .grass import Grass
from .networks import Densities, PatchByPatch
from .peers import Baseline, Peer, ReadAndWrite
from .saga import Saga
from .scenes import Scene, get_cube_scene, get_landsat_scene
from .training import get_cube_points, get_noisy_points, get_polygons

MEMORY_TARGET_MEGABYTES = 1000
SMALL_JOB_TARGET_SECONDS = 1
SENTINEL_TILE = 10980**2 / 1e6


@dataclass(frozen=True)
class Task:
    algorithm: str
    megapixels: float
    targets: Sequence[tuple[Peer, float]]
    """Each peer, with the least that its time divided by the plugin's should be."""
    settings: Mapping[str, object] = field(default_factory=dict)
    scene: Callable[[int], Scene] = get_landsat_scene
    training: Callable[[], Path] = get_polygons
    supervised: bool = True
    """False for an algorithm that takes only INPUT, its settings and OUTPUT."""
    output: str = "map.tif"
    files: Callable[[Scene, Path], Mapping[str, Path]] | None = None
    """Its other inputs and outputs, from the scene and a scratch folder."""
    run: Callable[[str, Sequence[Path], Mapping[str, object]], Usage] = run_command
    """How it is run and measured, if it is not `supervised`."""


def _make_qda_baseline(megapixels: float) -> Baseline:
    # scikit-learn divides a covariance by n, where GRASS and the plugin divide by n - 1.
    estimator = QuadraticDiscriminantAnalysis(priors=[1 / 6] * 6)
    return Baseline(estimator, megapixels, same_model=False)


def _make_forest_baseline(megapixels: float) -> Baseline:
    return Baseline(RandomForestClassifier(100, random_state=0), megapixels, same_model=False)


def _make_svm_baseline(megapixels: float) -> Baseline:
    return _make_scaled_baseline(megapixels, SVC(C=SVM["C"], gamma=SVM["GAMMA"]))


def _make_scaled_baseline(megapixels: float, *steps: Any, same_model: bool = True) -> Baseline:
    return Baseline(make_pipeline(StandardScaler(), *steps), megapixels, same_model)


def _make_boosting_baseline(megapixels: float) -> Baseline:
    return Baseline(HistGradientBoostingClassifier(early_stopping=False), megapixels, False)


FOREST = {"TREES": 100}
SVM = {"KERNEL": "rbf", "C": 10, "GAMMA": 1 / 6, "SCALING": "standard"}

TASKS = {
    "minimumdistance": Task(
        "minimumdistance", 1200, [(ReadAndWrite(), 1 / 1.5), (Saga("Minimum Distance", 25), 2)]
    ),
    "parallelepiped": Task("parallelepiped", 700, [(Saga("Parallelepiped", 25), 2)]),
    "maximumlikelihood": Task(
        "maximumlikelihood",
        700,
        [(Grass("i.gensig", "i.maxlik", 80), 4), (_make_qda_baseline(60), 5)],
    ),
    "randomforest": Task("randomforest", SENTINEL_TILE, [(_make_forest_baseline(6), 15)], FOREST),
    "randomforest-noisy": Task(
        "randomforest",
        SENTINEL_TILE,
        [(_make_forest_baseline(4), 8)],
        FOREST,
        training=get_noisy_points,
    ),
    "randomforest-200bands": Task(
        "randomforest", 16, [(_make_forest_baseline(2), 5)], FOREST, get_cube_scene, get_cube_points
    ),
    "svm": Task("svm", SENTINEL_TILE, [(_make_svm_baseline(1), 25)], SVM),
    "svm-noisy": Task("svm", 20, [(_make_svm_baseline(0.25), 25)], SVM, training=get_noisy_points),
    "pnn": Task("pnn", 20, [(_make_scaled_baseline(0.25, Densities(0.3)), 25)], {"SIGMA": 0.3}),
    "mlp": Task(
        "mlp", 300, [(_make_scaled_baseline(40, MLPClassifier((64, 32)), same_model=False), 2)]
    ),
    "knn": Task(
        "knn", 20, [(_make_scaled_baseline(4, KNeighborsClassifier(5)), 2)], {"NEIGHBOURS": 5}
    ),
    "knn-200bands": Task(
        "knn",
        4,
        [(_make_scaled_baseline(1, KNeighborsClassifier(5)), 2)],
        {"NEIGHBOURS": 5},
        get_cube_scene,
        get_cube_points,
    ),
    "gradientboosting": Task(
        "gradientboosting", SENTINEL_TILE, [(_make_boosting_baseline(2), 2)], {"LEAVES": 31}
    ),
    "decisiontree": Task(
        "decisiontree", 700, [(Baseline(DecisionTreeClassifier(), 200, False), 2)], {"PRUNING": 0}
    ),
    "perceptron": Task(
        "perceptron", 1200, [(_make_scaled_baseline(200, Perceptron(), same_model=False), 2)]
    ),
    "polynomial": Task(
        "polynomial",
        700,
        [(_make_scaled_baseline(60, PolynomialFeatures(2), RidgeClassifier(1e-4)), 2)],
    ),
    "maximumlikelihood-mrf": Task(
        "maximumlikelihood",
        SENTINEL_TILE,
        [(Grass("i.gensigset", "i.smap", 20), 2)],
        {"CONTEXT": "mrf"},
    ),
    "ensemble": Task("ensemble", SENTINEL_TILE, [(_make_forest_baseline(6), 3)]),
    "cnn": Task("cnn", SENTINEL_TILE, [(PatchByPatch(0.25), 50)]),
}
