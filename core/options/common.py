"""Options that several algorithms share. A method's own parameters are fields of its estimator."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from .. import limits
from ..parameters import define_parameter, validate_fields

_PRIORS_HELP = (
    "How common each class is: equal; samples (as in the training pixels); or weights by class "
    "name or code, such as water=1; forest=6; urban=3."
)
_REJECT_HELP = "A pixel is left unclassified if its class's probability is under this. 0 keeps all."


@dataclass
class RunOptions:
    """Parallelism."""

    thread_count: int = define_parameter(
        "THREADS",
        int,
        "Threads",
        0,
        "How many cores to use; 0 uses all.",
        min_value=0,
        max_value=limits.MAX_THREADS,
    )

    def __post_init__(self) -> None:
        validate_fields(self)


@dataclass
class SamplingOptions:
    """Seeding of random draws."""

    seed: int = define_parameter(
        "SEED",
        int,
        "Random seed",
        0,
        "The same inputs and seed always give the same result.",
        min_value=0,
        max_value=2**31 - 1,
    )

    def __post_init__(self) -> None:
        validate_fields(self)


@dataclass
class MatchOptions:
    """How imagery is matched to the bands on which a model or transform was fitted."""

    match_bands: str = define_parameter(
        "MATCH_BANDS",
        str,
        "Match the model's bands by",
        "auto",
        "auto matches bands by their names, by band numbers in file names (B04) or by wavelength, "
        "and otherwise by position. position ignores names, and accepts unnamed bands whose values "
        "suggest another order.",
        options=("auto", "position"),
    )
    allow_mismatch: bool = define_parameter(
        "ALLOW_MISMATCH",
        bool,
        "Go ahead if band values differ grossly from the training imagery",
        False,
        "Imagery in other units or with another offset gives a wrong map, so it is refused unless "
        "this is set.",
    )

    def __post_init__(self) -> None:
        validate_fields(self)


@dataclass
class EncoderOptions:
    """The ENCODER parameter."""

    encoder: str | None = define_parameter(
        "ENCODER",
        str,
        "Pretrained encoder",
        None,
        "A Hugging Face model name, or a folder with config.json and model.safetensors. Left "
        "blank, it is facebook/dinov2-small, or the encoder that a saved file records.",
    )

    def __post_init__(self) -> None:
        validate_fields(self)


@dataclass
class SeparationOptions:
    """Spatial separation of held-out features from training features, in meters."""

    block_size: float = define_parameter(
        "BLOCK_SIZE",
        float,
        "Hold out square blocks of (metres)",
        0.0,
        "Features whose centres share a block are held out together, so that neighbours do not "
        "vouch for each other. 0 holds out single features.",
        min_value=0,
        max_value=1e7,
    )
    buffer: float = define_parameter(
        "BUFFER",
        float,
        "Keep training away from held-out areas by (metres)",
        0.0,
        "Whatever lies this close to a held-out area is not trained on.",
        min_value=0,
        max_value=1e6,
    )

    def __post_init__(self) -> None:
        validate_fields(self)


@dataclass
class SplitOptions(SeparationOptions, SamplingOptions):
    """Options of `split_samples`."""

    validation_fraction: float = define_parameter(
        "VALIDATION_SHARE",
        float,
        "Share for validation",
        0.3,
        "The fraction of each class's features to hold out.",
        min_value=0.01,
        max_value=0.99,
        advanced=False,
    )


def define_fold_count_parameter() -> Any:
    """Return the dataclass field for the FOLDS parameter."""
    return define_parameter(
        "FOLDS",
        int,
        "Cross-validation folds",
        5,
        "Without a validation layer, accuracy is measured on training features held out in this "
        "many turns. 0 skips it.",
        min_value=0,
        max_value=100,
    )


@dataclass
class FitOptions(EncoderOptions, SeparationOptions, RunOptions, MatchOptions, SamplingOptions):
    """Options for fitting and cross-validating a classifier."""

    features: str = define_parameter(
        "FEATURES",
        str,
        "Features",
        "auto",
        "spectral uses each pixel's bands. spatial adds the means, texture and shapes around it, "
        "which helps most on fine imagery. pretrained also adds a pretrained network's view, which "
        "is slow and needs installing. auto is spatial for the ensemble, and otherwise spectral.",
        options=("spectral", "spatial", "pretrained", "auto"),
        advanced=False,
    )
    fold_count: int = define_fold_count_parameter()
    hold_out: str = define_parameter(
        "HOLD_OUT",
        str,
        "Cross-validation holds out",
        "feature",
        "feature holds out whole features or groups. scene, for samples from several scenes, "
        "holds out each scene in turn, which shows how the model does on a new one.",
        options=("feature", "scene"),
    )
    scaling: str = define_parameter(
        "SCALING",
        str,
        "Band scaling",
        "auto",
        "standard gives every band a mean of 0 and a standard deviation of 1 over the training "
        "pixels; none keeps its units. auto does what suits the method.",
        options=("auto", "none", "standard"),
    )
    priors: str | None = define_parameter(
        "PRIORS", str, "Class priors", None, f"{_PRIORS_HELP} Left blank, the method keeps its own."
    )


@dataclass
class TrainOptions(FitOptions):
    """Options for training one classifier and mapping with it."""

    reject_threshold: float = define_parameter(
        "REJECT", float, "Least confidence", 0.0, _REJECT_HELP, min_value=0, max_value=1
    )
    decision_region_bands: str | None = define_parameter(
        "REGIONS",
        str,
        "Show decision regions over two bands",
        None,
        "Two band numbers or names, such as 3,4. The report then shows how this method, trained "
        "on those two bands alone, divides their plane among the classes.",
    )


@dataclass
class ApplyOptions(EncoderOptions, RunOptions, MatchOptions, SamplingOptions):
    """Options for mapping with a saved model. None keeps the model's value."""

    priors: str | None = define_parameter(
        "PRIORS", str, "Class priors", None, f"{_PRIORS_HELP} Left blank, the model's are used."
    )
    reject_threshold: float | None = define_parameter(
        "REJECT",
        float,
        "Least confidence",
        None,
        f"{_REJECT_HELP} Left unset, the model's is used.",
        min_value=0,
        max_value=1,
    )


@dataclass
class ExtractOptions(RunOptions, SamplingOptions):
    """Options of `extract_samples`."""

    scene: str | None = define_parameter(
        "SCENE",
        str,
        "Scene name",
        None,
        "Stored with each sample, to tell scenes apart. Left blank, it is the first raster's name.",
        advanced=False,
    )
    max_samples: int = define_parameter(
        "MAX_SAMPLES",
        int,
        "Most samples",
        100_000,
        "More labelled pixels than this are sampled by class, spread over the features.",
        min_value=1000,
        max_value=limits.MAX_SAMPLES,
    )


@dataclass
class PrepareOptions(RunOptions):
    """Options of `prepare_imagery`."""

    bands: str | None = define_parameter(
        "BANDS",
        str,
        "Bands to keep",
        None,
        "Numbers, ranges or names, in the order wanted, such as 2-4, 8 or B04, B08. Numbers count "
        "through all the rasters. Left blank, all are kept except quality bands.",
        advanced=False,
    )
    band_names: str | None = define_parameter(
        "NAMES",
        str,
        "New band names",
        None,
        "A name for each band kept, separated by commas. Models match bands by these names.",
        advanced=False,
    )
    resampling: str = define_parameter(
        "RESAMPLING",
        str,
        "Resampling",
        "nearest",
        "For rasters on another grid. nearest keeps their values; bilinear and cubic interpolate; "
        "average suits a coarser grid; mode suits categories on a coarser grid.",
        options=("nearest", "bilinear", "cubic", "average", "mode"),
        advanced=False,
    )
    quality_preset: str = define_parameter(
        "QUALITY_PRESET",
        str,
        "Kind of quality layer",
        "auto",
        "scl is Sentinel-2's scene classification, qa_pixel is Landsat Collection 2's, fmask is "
        "Fmask's classes, pyfmask is python-fmask's and hls is the bit-packed Fmask of Harmonized "
        "Landsat Sentinel-2. auto uses QUALITY_VALUES and QUALITY_BITS if given, and otherwise "
        "goes by the band's or the file's name.",
        options=("auto", "scl", "qa_pixel", "fmask", "hls", "pyfmask"),
        advanced=False,
    )
    quality_values: str | None = define_parameter(
        "QUALITY_VALUES",
        str,
        "Quality values to mask",
        None,
        "Such as 3, 8-10. They add to a chosen preset.",
    )
    quality_bits: str | None = define_parameter(
        "QUALITY_BITS",
        str,
        "Quality bits to mask",
        None,
        "A pixel is masked if any of these bits is set, counting from 0. They add to a preset.",
    )
    quality_band: int | None = define_parameter(
        "QUALITY_BAND",
        int,
        "Quality band number",
        None,
        "Which band holds the quality values, in quality layers that have several.",
        min_value=1,
        max_value=limits.MAX_BANDS,
    )
    buffer: int = define_parameter(
        "BUFFER",
        int,
        "Widen the mask by (pixels)",
        0,
        "Also masks this many pixels around flagged ones, for the thin edges of clouds.",
        min_value=0,
        max_value=100,
    )
    compress: bool = define_parameter(
        "COMPRESS",
        bool,
        "Compress the output",
        False,
        "Makes a smaller GeoTIFF, which is several times slower to write, and slower to read.",
    )


@dataclass
class SchedulerOptions:
    """Where blocks are computed: on a Dask cluster, or locally."""

    scheduler: str | None = define_parameter(
        "SCHEDULER",
        str,
        "Dask scheduler",
        None,
        "An address such as tcp://host:8786, to map on that cluster. Its workers need this version "
        "of Thematica, and the imagery at the same paths. Left blank, this computer maps.",
    )

    def __post_init__(self) -> None:
        validate_fields(self)
