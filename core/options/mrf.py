"""Options of the Markov random field."""

from __future__ import annotations

from dataclasses import dataclass

from ..errors import ThematicaError
from ..estimators.base import EstimatorInfo
from ..parameters import define_parameter, redefine_parameter, validate_fields
from .common import RunOptions, SamplingOptions

NEIGHBORHOOD_SIZES = (4, 8, 24, 48, 80, 120)


@dataclass
class PottsOptions:
    """The energy of a Potts model, and the solver that minimizes it."""

    beta: float = define_parameter(
        "BETA",
        float,
        "Smoothing strength (beta)",
        1.0,
        "What each neighbour of another class costs a pixel, in units of log-probability. Higher "
        "values give larger patches and lose more detail.",
        min_value=0,
        max_value=10,
    )
    solver: str = define_parameter(
        "SOLVER",
        str,
        "Smoothing solver",
        "meanfield",
        "meanfield passes probabilities between neighbours; it is the fastest and usually the most "
        "accurate. icm (iterated conditional modes) takes only steps that lower the energy. "
        "annealing also takes random ones, to escape local minima.",
        options=("meanfield", "icm", "annealing"),
    )
    neighbor_count: int = define_parameter(
        "NEIGHBOURHOOD",
        int,
        "Neighbours of a pixel",
        8,
        "4 or 8; or 24, 48, 80 or 120 for a window of 5 to 11 pixels square, whose weights fall "
        "with the square of the distance and add up to 8.",
        min_value=4,
        max_value=120,
    )
    sweep_count: int | None = define_parameter(
        "SWEEPS",
        int,
        "Smoothing sweeps",
        None,
        "Left unset: 20 for meanfield, 6 for icm and 60 for annealing, or fewer in a large window.",
        min_value=1,
        max_value=10_000,
    )
    min_probability: float = define_parameter(
        "FLOOR",
        float,
        "Least probability",
        0.001,
        "Smaller probabilities are raised to this, so that neighbours can overrule a certainty.",
        min_value=1e-12,
        max_value=0.1,
    )

    def __post_init__(self) -> None:
        validate_fields(self)
        if self.neighbor_count not in NEIGHBORHOOD_SIZES:
            raise ThematicaError(
                f"NEIGHBOURHOOD must be 4, 8, 24, 48, 80 or 120, not {self.neighbor_count}."
            )


@dataclass
class ContextOptions(PottsOptions):
    """Whether and how a newly trained model's map is smoothed."""

    context: str = define_parameter(
        "CONTEXT",
        str,
        "Spatial context",
        "none",
        "mrf smooths the map with a Markov random field: a doubtful pixel leans to its neighbours' "
        "classes. It usually adds several points of accuracy where patches are wider than a few "
        "pixels.",
        options=("none", "mrf"),
        advanced=False,
    )
    edge_aware: bool = define_parameter(
        "EDGE_AWARE",
        bool,
        "Do not smooth across edges in the imagery",
        False,
        "Neighbours count for less the more their spectra differ, so roads and rivers survive.",
    )


@dataclass
class EnsembleContextOptions(ContextOptions):
    """The ensemble's defaults. Its features have already averaged out most of the noise."""

    sweep_count: int | None = redefine_parameter(
        ContextOptions, "SWEEPS", default=3, help="Each carries a pixel's influence a step further."
    )
    context: str = redefine_parameter(
        ContextOptions,
        "CONTEXT",
        default="mrf",
        help="mrf smooths the map lightly with a Markov random field. none does not, and with "
        "FEATURES=auto classifies each pixel by itself.",
    )
    edge_aware: bool = redefine_parameter(ContextOptions, "EDGE_AWARE", default=True)


def get_context_class(method_info: EstimatorInfo) -> type[ContextOptions]:
    """Return the options class whose defaults are those of a method."""
    return EnsembleContextOptions if method_info.is_ensemble else ContextOptions


@dataclass
class SavedContextOptions(ContextOptions):
    """As `ContextOptions`, but the default `context="auto"` follows the saved model."""

    context: str = define_parameter(
        "CONTEXT",
        str,
        "Spatial context",
        "auto",
        "auto smooths the map as the run that saved the model did, except for smoothing settings "
        "that you change here. none does not smooth; mrf smooths with the settings given here.",
        options=("none", "mrf", "auto"),
        advanced=False,
    )


@dataclass
class MrfOptions(RunOptions, SamplingOptions, PottsOptions):
    """Options for smoothing a probability raster, optionally with another date as a prior."""

    persistence: float = define_parameter(
        "PERSISTENCE",
        float,
        "Share of pixels that keep their class between the dates",
        0.9,
        "Used with another date's probabilities, when no transition table is given.",
        min_value=0,
        max_value=1,
    )
    temporal_weight: float = define_parameter(
        "TEMPORAL_WEIGHT",
        float,
        "Weight of the other date",
        1.0,
        "1 takes its evidence at face value; 0 ignores it.",
        min_value=0,
        max_value=10,
    )

    def __post_init__(self) -> None:
        # The method resolution order would find RunOptions' method, which skips the Potts check.
        PottsOptions.__post_init__(self)
