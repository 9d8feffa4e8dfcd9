"""Each algorithm's id, parameters, outputs and input rules, declared once and without QGIS."""

from ...estimators.classifiers import CLASSIFIERS
from ...estimators.clusterers import CLUSTERERS
from .applymodel import ApplyModel
from .assessaccuracy import AssessAccuracy
from .audittraining import AuditTraining
from .base import AlgorithmDeclaration
from .classifyshapes import ClassifyShapes
from .comparemaps import CompareMaps
from .describeobjects import DescribeObjects
from .designsample import DesignSample
from .embed import Embed
from .extractsamples import ExtractSamples
from .indices import Indices
from .interpretobjects import InterpretObjects
from .labelclusters import LabelClusters
from .majority import Majority
from .model_selection import Classify, CompareClassifiers
from .mrf import MarkovField
from .openproduct import OpenProduct
from .prepareimagery import PrepareImagery
from .reduce import Reduce
from .rules import Rules
from .segment import Segment
from .series import Composite, TimeSeries
from .splitsamples import SplitSamples
from .supervised import Supervised
from .texture import Texture
from .unsupervised import Unsupervised
from .updatemodel import UpdateModel


def list_declarations() -> list[AlgorithmDeclaration]:
    """Return every algorithm that runs a job, in the order of the reference."""
    return [
        OpenProduct(),
        PrepareImagery(),
        Composite(),
        ExtractSamples(),
        Classify(),
        ApplyModel(),
        UpdateModel(),
        *map(Supervised, CLASSIFIERS.values()),
        *map(Unsupervised, CLUSTERERS.values()),
        LabelClusters(),
        Rules(),
        Segment(),
        DescribeObjects(),
        InterpretObjects(),
        ClassifyShapes(),
        MarkovField(),
        Majority(),
        Texture(),
        Indices(),
        TimeSeries(),
        Reduce(),
        Embed(),
        AssessAccuracy(),
        DesignSample(),
        SplitSamples(),
        AuditTraining(),
        CompareClassifiers(),
        CompareMaps(),
    ]
