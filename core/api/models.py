"""Training, cross-validation and model files."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from ..accuracy.matrix import ErrorMatrix
from ..errors import ThematicaError
from ..estimators.classifiers.base import Classifier
from ..feedback import Feedback
from ..legend import MapClass
from ..model import serialization
from ..model.model import Model as EngineModel
from ..options.common import TrainOptions
from ..options.mrf import ContextOptions, get_context_class
from ..outputs.delivery import Destination
from ..pipeline.outputs import log_accuracy
from ..pipeline.session import TrainingSession
from ..pipeline.training import append_sampling_caveats
from ..runtime.dependencies import require_packages
from ..runtime.devices import DeviceOptions
from ..vector.data_source import Source
from .inputs import Samples, resolve_source
from .validation import (
    StrPath,
    enter_engine_context,
    parse_device,
    parse_path,
    require_type,
    resolve_feedback,
    stage_named_outputs,
)


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """A trained model, as `train_model` and `load_model` return it."""

    _model: EngineModel
    _training_files: list[Source]
    _model_files: list[Source]

    @property
    def classes(self) -> list[MapClass]:
        """The code, name and color of each class."""
        return list(self._model.predictor.classes)

    @property
    def band_names(self) -> list[str]:
        """A label for each band that the model reads."""
        return self._model.band_labels

    @property
    def method(self) -> str:
        """The id of the method, such as "randomforest"."""
        return self._model.predictor.classifier.info.id

    def save(self, path: StrPath) -> None:
        """Write a model file (.thm). An existing file is replaced only once that has succeeded."""
        destination = Destination("path", "file", parse_path("path", path))
        with (
            enter_engine_context(),
            stage_named_outputs([destination], self._training_files) as outputs,
        ):
            serialization.save_model(self._model, outputs.paths["path"])
            outputs.deliver()

    def __repr__(self) -> str:
        names = [map_class.name for map_class in self.classes]
        return f"<Model: {self.method}, {len(self.band_names)} bands, classes {names}>"


def load_model(path: StrPath) -> Model:
    """Read a model file that `Model.save` or an algorithm wrote.

    Raises:
        ThematicaError: The file is missing or damaged, or needs a newer version.
    """
    path = parse_path("path", path)
    try:
        return Model(serialization.load_model(path), [], [resolve_source(path)])
    except ThematicaError as error:
        raise ThematicaError(f"path: {error}") from None


def train_model(
    classifier: Classifier,
    samples: Samples,
    *,
    scaling: str = "auto",
    priors: str | None = None,
    reject_threshold: float = 0.0,
    context: str | ContextOptions | None = None,
    features: str = "auto",
    encoder: str | None = None,
    seed: int = 0,
    thread_count: int = 0,
    device: str = "auto",
    feedback: Feedback | None = None,
) -> Model:
    """Train a copy of `classifier` on `samples`.

    Args:
        scaling: "standard", "none", or "auto" for what suits the method.
        priors: "equal", "samples", or weights such as "water=1; forest=6". None is the method's.
        reject_threshold: A pixel whose class has a lower probability is left unclassified.
        context: "mrf" smooths the model's maps; `ContextOptions` also sets how. None is the
            method's default, which smooths only for `Ensemble`.
        features: "spectral", "spatial", "pretrained" or "auto", as for FEATURES.
        encoder: The pretrained encoder's hub name or directory; None is the default one.
        seed: The random seed.
        thread_count: The number of threads; 0 uses every core.
        device: "cpu", "cuda" or "auto".
        feedback: Receives progress and messages. By default they go to the "thematica" logger.

    Raises:
        ThematicaError: An argument is invalid, or the method needs a package that is missing.
    """
    options = TrainOptions(
        features=features,
        encoder=encoder,
        scaling=scaling,
        priors=priors,
        reject_threshold=reject_threshold,
        seed=seed,
        thread_count=thread_count,
    )
    feedback = resolve_feedback(feedback)
    with _start_training(classifier, samples, options, context, device, feedback) as training:
        session, classifier, context = training
        fit_context = session.build_fit_context(
            classifier, needs_probabilities=True, feedback=feedback
        )
        return Model(session.fit_model(classifier, context, fit_context), samples._files, [])


def cross_validate(
    classifier: Classifier,
    samples: Samples,
    *,
    fold_count: int = 5,
    block_size: float = 0.0,
    buffer: float = 0.0,
    scaling: str = "auto",
    priors: str | None = None,
    reject_threshold: float = 0.0,
    context: str | ContextOptions | None = None,
    features: str = "auto",
    encoder: str | None = None,
    seed: int = 0,
    thread_count: int = 0,
    device: str = "auto",
    feedback: Feedback | None = None,
) -> ErrorMatrix:
    """Measure the accuracy of `classifier` on held-out features, never splitting one.

    As in the algorithms, hyperparameters that are left unset are first tuned on all the samples,
    and the `source` of the matrix then says so. If no feature can be held out, its measures are
    NaN. The arguments not listed here are those of `train_model`.

    Args:
        fold_count: The number of folds, at least 2.
        block_size: Features whose centers share a square of this side, in meters, share a fold.
        buffer: Samples within this distance of held-out ones, in meters, are not trained on.
    """
    options = TrainOptions(
        fold_count=fold_count,
        block_size=block_size,
        buffer=buffer,
        features=features,
        encoder=encoder,
        scaling=scaling,
        priors=priors,
        reject_threshold=reject_threshold,
        seed=seed,
        thread_count=thread_count,
    )
    if options.fold_count < 2:
        raise ThematicaError(f"fold_count must be at least 2, not {fold_count}.")
    feedback = resolve_feedback(feedback)
    with _start_training(classifier, samples, options, context, device, feedback) as training:
        session, classifier, context = training
        fit_context = session.build_fit_context(
            classifier,
            needs_probabilities=context.context == "mrf",
            feedback=feedback.slice_progress(0, 0.2),
        )
        session.fit_model(classifier, context, fit_context)
        matrix = session.cross_validate(classifier, context, feedback.slice_progress(0.2, 1))
    matrix = append_sampling_caveats(matrix, session.training_data.samples, context)
    log_accuracy(matrix, feedback)
    return matrix


@contextmanager
def _start_training(
    classifier: Classifier,
    samples: Samples,
    options: TrainOptions,
    context: str | ContextOptions | None,
    device: str,
    feedback: Feedback,
) -> Iterator[tuple[TrainingSession, Classifier, ContextOptions]]:
    """Yield a session on `samples`, a validated, unfitted copy of `classifier`, and its context."""
    require_type("classifier", classifier, Classifier, "a classifier, such as RandomForest()")
    require_type("samples", samples, Samples, "the result of extract_samples()")
    device = parse_device(device)
    classifier = type(classifier)(**classifier.get_params())
    if not isinstance(context, ContextOptions):
        context_class = get_context_class(classifier.info)
        context = context_class() if context is None else context_class(context=context)
    with enter_engine_context(classifier, options, DeviceOptions, ContextOptions):
        require_packages(classifier.info.required_packages, classifier.info.title, "train")
        session = TrainingSession.from_inputs(
            samples._inputs, options, device=device, feedback=feedback, training_data=samples._data
        ).derive_features([classifier], context.context, feedback.slice_progress(0, 0))
        yield session, classifier, context
