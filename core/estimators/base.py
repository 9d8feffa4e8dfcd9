"""The base class of all estimators: metadata, validated parameters and fitted state."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from enum import IntEnum
from typing import Any, ClassVar, TypeVar

import numpy as np

from .. import limits
from ..archive import ArchiveReader
from ..errors import ThematicaError, format_list
from ..feedback import Feedback
from ..parameters import validate_fields
from ..patches import PatchSource

EstimatorT = TypeVar("EstimatorT", bound="Estimator")


@dataclass(frozen=True, kw_only=True)
class EstimatorInfo:
    """The constant properties of a method.

    Attributes:
        id: The Processing algorithm's id, also stored in model files.
        title: The display name.
        group: The toolbox group.
        help: The description in the dialog and the reference.
        tags: Search keywords for the toolbox.
        required_packages: Modules beyond numpy and SciPy that fitting needs.
        prediction_packages: Modules beyond numpy and SciPy that a saved model needs.
        max_samples: Larger training sets are subsampled to this size.
        max_classes: The maximum number of classes, subclasses or clusters.
        is_spatial: Whether it may use a pixel's neighbors.
        is_ensemble: Whether it takes spatial features and smooths its map by default.
        learns_priors: Whether its probabilities favor the classes with more samples.
        default_priors: The value of PRIORS when that is blank.
        labels_by_probability: Whether the label is always the most probable class, so that the
            probabilities of subclasses can be summed before the decision.
        allows_centering: Whether SCALING=auto may subtract the mean where that changes the result.
        measures_reliability: Whether it fills `Prediction.reliability`.
        pads_chunks: Whether every chunk of pixels is padded to one shape. BLAS rounds differently
            for different shapes, which would make the map depend on the block size.
    """

    id: str
    title: str
    group: str
    help: str
    tags: tuple[str, ...] = ()
    required_packages: tuple[str, ...] = ()
    prediction_packages: tuple[str, ...] = ()
    max_samples: int = limits.MAX_SAMPLES
    max_classes: int = limits.MAX_CLASSES
    is_spatial: bool = False
    is_ensemble: bool = False
    learns_priors: bool = False
    default_priors: str = ""
    labels_by_probability: bool = True
    allows_centering: bool = True
    measures_reliability: bool = False
    pads_chunks: bool = True


@dataclass(frozen=True)
class FittedArray:
    """The declaration of an attribute that fitting sets and a model file stores.

    Attributes:
        key: The array's name in model files. It never changes, even if the attribute is renamed.
        layout: The dtype and dimension names, such as "float64 classes bands". Dimensions with the
            same name have the same size.
    """

    key: str
    layout: str

    def __get__(self, instance: object, estimator_class: type) -> np.ndarray:
        # Reached only before fitting: afterwards the instance's own attribute takes precedence.
        raise AttributeError(
            f"{estimator_class.__name__} is not fitted, so it has no array {self.key!r}"
        )


class FeatureKind(IntEnum):
    """What a feature describes. The values are stored in model files."""

    BAND = 0
    COMPONENT = 1  # A combination of the pixel's own bands
    NEIGHBORHOOD = 2  # The pixels within a few pixels
    CONTEXT = 3  # The pixels within tens of pixels
    EMBEDDING = 4  # A pretrained encoder's output


@dataclass(frozen=True)
class FitContext:
    """The inputs of a fit other than the samples and their labels.

    Attributes:
        groups: (samples,) group indices. Folds never split a group. None is a group per sample.
        class_names: The name of each class index, for messages.
        needs_probabilities: False if only labels will be predicted, so calibration can be skipped.
        patch_source: The image around the samples, if there is one.
        max_search_samples: The sample limit of a parameter search; a method may set a lower one.
        feature_kinds: The `FeatureKind` of each feature. None means that all are bands.
        date_pairs: (2, pairs) indices of features that are one variable on consecutive dates.
    """

    groups: np.ndarray | None = None
    seed: int = 0
    thread_count: int = 1
    class_names: Sequence[str] = ()
    needs_probabilities: bool = True
    feedback: Feedback = field(default_factory=Feedback)
    patch_source: PatchSource | None = None
    device: str = "cpu"
    max_search_samples: int = limits.MAX_SAMPLES
    feature_kinds: np.ndarray | None = None
    date_pairs: np.ndarray | None = None

    def get_class_name(self, label: int) -> str:
        """Return the name of class index `label`."""
        return self.class_names[label] if self.class_names else str(label)

    def get_groups(self, y: np.ndarray) -> np.ndarray:
        """Return the (samples,) group indices for the labels `y`."""
        return np.arange(len(y)) if self.groups is None else self.groups

    def slice_progress(self, start: float, stop: float) -> FitContext:
        """Return a copy that reports its progress within the fractions `start` to `stop`."""
        return replace(self, feedback=self.feedback.slice_progress(start, stop))


@dataclass
class Estimator:
    """A method that is fitted to arrays.

    A subclass is a dataclass whose fields, declared with `define_parameter`, are its parameters.
    It sets `info`, and declares each array that it learns as a `FittedArray`.

    Raises:
        ThematicaError: On construction, if a parameter is unknown or has an invalid value.
    """

    info: ClassVar[EstimatorInfo]
    # Not annotated, because fitted attributes are not dataclass fields.
    n_bands_ = 0

    def __new__(cls: type[EstimatorT], *args: Any, **params: Any) -> EstimatorT:
        cls._validate_parameter_names(params)
        return super().__new__(cls)

    def __post_init__(self) -> None:
        validate_fields(self)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the parameters by keyword. `deep` is for scikit-learn and has no effect."""
        return {parameter.name: getattr(self, parameter.name) for parameter in fields(self)}

    def set_params(self: EstimatorT, **params: Any) -> EstimatorT:
        """Validate and set parameters, discard any fitted state, and return the estimator."""
        self.__dict__ = vars(type(self)(**self.get_params() | params))
        return self

    def clone(self: EstimatorT, **params: Any) -> EstimatorT:
        """Return an unfitted copy with `params` replaced.

        Values are not validated: a searched value may be outside the range that users can enter.
        """
        clone = type(self).__new__(type(self), **params)
        vars(clone).update(self.get_params() | params)
        return clone

    def clone_with_best_params(self: EstimatorT) -> EstimatorT:
        """Return an unfitted copy in which searched parameters are fixed at their best values."""
        return self.clone()

    @classmethod
    def get_fitted_arrays(cls) -> dict[str, FittedArray]:
        """Return the `FittedArray` declarations by attribute name, those of base classes first."""
        return {
            name: member
            for base in reversed(cls.__mro__)
            for name, member in vars(base).items()
            if isinstance(member, FittedArray)
        }

    def get_state(self) -> dict[str, np.ndarray]:
        """Return the fitted arrays by their keys in a model file."""
        return {array.key: getattr(self, name) for name, array in self.get_fitted_arrays().items()}

    def set_state(self, state: Mapping[str, np.ndarray], sizes: Mapping[str, int]) -> None:
        """Restore the result of `get_state`, given the size of each dimension by name.

        Raises:
            ValueError: The arrays are inconsistent with each other or with the parameters.
        """
        self.n_bands_ = sizes["bands"]
        for name, array in self.get_fitted_arrays().items():
            setattr(self, name, state[array.key])
        self.build_inference_state()

    def read_state(self, archive: ArchiveReader) -> None:
        """Restore the result of `get_state` from `archive`; see `set_state`."""
        arrays = self.get_fitted_arrays().values()
        state = {array.key: archive.read_array(array.key, array.layout) for array in arrays}
        self.set_state(state, archive.dimension_sizes)

    def build_inference_state(self) -> None:
        """Validate the fitted arrays and derive from them what prediction needs.

        Raises:
            ValueError: The arrays are inconsistent, as they can be in a damaged model file.
        """
        raise NotImplementedError

    def needs_standardization(self, units_differ: bool) -> bool:
        """Return whether SCALING=auto standardizes, given whether the bands' units differ."""
        return True

    @property
    def is_shift_invariant(self) -> bool:
        """Whether adding a constant to a band leaves the result unchanged."""
        return True

    def _finalize_fit(self: EstimatorT) -> EstimatorT:
        """Cast the fitted arrays to their stored dtypes, so that a saved model predicts alike."""
        for name, array in self.get_fitted_arrays().items():
            setattr(self, name, np.asarray(getattr(self, name), array.layout.split()[0], "C"))
        self.build_inference_state()
        return self

    @classmethod
    def _validate_parameter_names(cls, names: Iterable[str]) -> None:
        valid_names = [parameter.name for parameter in fields(cls)]
        if unknown_names := [repr(name) for name in names if name not in valid_names]:
            raise ThematicaError(
                f"{cls.__name__} has no parameter {format_list(unknown_names)}; "
                f"its parameters are {format_list(valid_names, len(valid_names))}."
            )

    def __sklearn_clone__(self: EstimatorT) -> EstimatorT:
        return self.clone()
