"""Construction of the block predictor for a model, its spatial context and its device."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import asdict, fields, replace

from ..estimators.capabilities import SupportsDevice
from ..estimators.classifiers import CLASSIFIERS
from ..feedback import Feedback
from ..model.block_predictor import BlockPredictor, ModelPredictor
from ..model.model import Model
from ..model.predictor import Predictor
from ..model_selection.ranking import Candidate
from ..options.mrf import ContextOptions, SavedContextOptions, get_context_class
from ..raster.stack import BandStack
from ..runtime.devices import DeviceOptions, uses_cuda
from ..smoothing.edge_weights import EdgeWeights
from ..smoothing.line_predictor import preserve_lines
from ..smoothing.mrf_predictor import MrfPredictor
from ..smoothing.potts import PottsSolver


def bind_features(
    model: Model, stack: BandStack, *, encoder: str | None, thread_count: int, device: str
) -> Model:
    """Return a loaded `model` that can compute its derived features on `stack`."""
    if not (features := model.predictor.derived_features):
        return model
    features = features.bind(stack, encoder=encoder, thread_count=thread_count, device=device)
    return replace(model, predictor=replace(model.predictor, derived_features=features))


def move_model_to_device(
    model: Model, stack: BandStack, *, device: str, thread_count: int, feedback: Feedback
) -> Model:
    """Return `model`, moved to the GPU if `device` and the size of `stack` call for it."""
    classifier, device = model.predictor.classifier, DeviceOptions(device=device).device
    if not isinstance(classifier, SupportsDevice):
        return model
    if not uses_cuda(device, classifier.estimate_flops() * stack.grid.window.size, thread_count):
        return model
    feedback.log_info("Mapping on the GPU.")
    return replace(
        model, predictor=replace(model.predictor, classifier=classifier.to_device("cuda"))
    )


def build_predictor_factory(
    context: ContextOptions,
    stack: BandStack,
    *,
    seed: int,
    thread_count: int,
    predictor_count: int = 1,
) -> Callable[[Predictor], BlockPredictor]:
    """Return a function that wraps a predictor in the smoothing of `context`.

    `predictor_count` estimates the number of calls, which decides whether to compile kernels.
    """
    solver = edge_weights = None
    if context.context == "mrf":
        solver = PottsSolver(context, seed, predictor_count * stack.grid.window.size)
        solver.compute_halo(stack.grid.width, stack.grid.height)
        edge_weights = EdgeWeights.from_stack(stack, thread_count) if context.edge_aware else None

    def wrap_predictor(predictor: Predictor) -> BlockPredictor:
        result: BlockPredictor = ModelPredictor(predictor)
        if solver:
            base = ModelPredictor(replace(predictor, reject_threshold=0.0))
            result = MrfPredictor(
                base, solver, stack.grid, edge_weights, predictor.reject_threshold
            )
        return preserve_lines(result, predictor)

    return wrap_predictor


def build_block_predictor(
    model: Model, stack: BandStack, *, seed: int, thread_count: int
) -> BlockPredictor:
    """Wrap the predictor of `model` in its own context. A `seed` of 0 selects the model's."""
    wrap_predictor = build_predictor_factory(
        model.context, stack, seed=seed or model.seed, thread_count=thread_count
    )
    return wrap_predictor(model.predictor)


def build_context_options(options: ContextOptions, context_name: str) -> ContextOptions:
    """Return the smoothing parameters of `options`, a subclass instance, with `context_name`."""
    values = {field.name: getattr(options, field.name) for field in fields(ContextOptions)}
    values["context"] = context_name
    return ContextOptions(**values)


def apply_context_options(model: Model, options: SavedContextOptions | None) -> Model:
    """Return `model` with the requested context.

    The context "auto" keeps the model's, except for the parameters that differ from their defaults.
    """
    if options is None:
        return model
    if options.context != "auto":
        return replace(model, context=build_context_options(options, options.context))
    return replace(model, context=_override_context(model.context, options))


def build_candidate_context(options: ContextOptions, candidate: Candidate) -> ContextOptions:
    """Return the candidate's default smoothing, except for what `options` set otherwise."""
    defaults = get_context_class(CLASSIFIERS[candidate.method].info)()
    return replace(_override_context(defaults, options), context=candidate.context)


def _override_context(context: ContextOptions, options: ContextOptions) -> ContextOptions:
    """Return `context` with the smoothing parameters of `options` that are not their defaults."""
    values, defaults = asdict(build_context_options(options, "none")), asdict(ContextOptions())
    overrides = {name: value for name, value in values.items() if value != defaults[name]}
    return replace(context, **overrides)
