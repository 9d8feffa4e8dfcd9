"""The Processing algorithm of a declaration: it validates, runs a job and delivers the outputs."""

from __future__ import annotations

from typing import Any

from qgis.core import (
    QgsProcessingAlgorithm,
    QgsProcessingContext,
    QgsProcessingException,
    QgsProcessingFeedback,
)
from qgis.PyQt.QtGui import QIcon

from ..core.errors import ThematicaError
from ..core.jobs.declarations.base import AlgorithmDeclaration, PreparedJob
from .adapters.context import ParameterValues
from .adapters.inputs.rasters import build_product_placeholders, truncate_raster_lists
from .adapters.inputs.reader import QgisInputReader
from .adapters.inputs.vector_sources import build_vector_placeholders
from .adapters.outputs.destinations import Outputs
from .adapters.outputs.open_layers import OpenLayers
from .adapters.outputs.styling import configure_result_layers
from .adapters.parameters import (
    create_output_definition,
    create_parameter_definition,
    create_setting_definition,
)
from .adapters.staging import Staging
from .adapters.translation import GROUP_TITLES, get_first_sentence, render_help_panel, tr
from .adapters.worker.client import run_worker_job


class Algorithm(QgsProcessingAlgorithm):
    """Presents `declaration` to QGIS. The methods in camel case override QGIS's."""

    def __init__(self, declaration: AlgorithmDeclaration) -> None:
        super().__init__()
        self.declaration = declaration
        # What `prepareAlgorithm` leaves for `processAlgorithm`.
        self._preparation: PreparedJob | ThematicaError | None = None

    def name(self) -> str:
        return self.declaration.algorithm_id

    def displayName(self) -> str:
        return tr(self.declaration.title)

    def group(self) -> str:
        return tr(GROUP_TITLES[self.declaration.group_key])

    def groupId(self) -> str:
        return self.declaration.group_key.lower()

    def shortDescription(self) -> str:
        return get_first_sentence(tr(self.declaration.help_text))

    def shortHelpString(self) -> str:
        return render_help_panel(tr(self.declaration.help_text), self.parameterDefinitions())

    def tags(self) -> list[str]:
        # The English tags stay, since the literature's terms are searched for in any language.
        keywords = self.declaration.keywords
        return list(dict.fromkeys([*keywords, *map(tr, keywords)]))

    def icon(self) -> QIcon:
        return self.provider().icon() if self.provider() else super().icon()

    def createInstance(self) -> Algorithm:
        return type(self)(self.declaration)

    def initAlgorithm(self, configuration: dict[str, Any] | None = None) -> None:
        for parameter in self.declaration.create_input_parameters():
            self.addParameter(create_parameter_definition(parameter))
        for name, spec in self.declaration.get_parameter_specs().items():
            self.addParameter(create_setting_definition(name, spec))
        for parameter in self.declaration.create_output_parameters():
            self.addParameter(create_parameter_definition(parameter))
        for output in self.declaration.create_value_outputs():
            self.addOutput(create_output_definition(output))

    def checkParameterValues(
        self, parameters: dict[str, Any], context: QgsProcessingContext
    ) -> tuple[bool, str]:
        parameter_values = ParameterValues(self, parameters, context)
        reader = QgisInputReader(parameter_values, QgsProcessingFeedback())
        try:
            checked_parameters = parameters | self.declaration.parse_settings(reader)
            checked_parameters |= truncate_raster_lists(parameter_values)
            checked_parameters |= build_product_placeholders(parameter_values)
            is_valid, message = super().checkParameterValues(checked_parameters, context)
            if not is_valid:
                # QGIS names only the parameter; reading the inputs may name the file and the cause.
                self.declaration.collect_inputs(reader)
                checked_parameters |= build_vector_placeholders(parameter_values)
                is_valid, message = super().checkParameterValues(checked_parameters, context)
        except ThematicaError as error:
            return False, str(error)
        return is_valid, message

    def prepareAlgorithm(
        self,
        parameters: dict[str, Any],
        context: QgsProcessingContext,
        feedback: QgsProcessingFeedback,
    ) -> bool:
        self._open_layers = OpenLayers(context)
        reader = QgisInputReader(
            ParameterValues(self, parameters, context), feedback or QgsProcessingFeedback()
        )
        try:
            self._preparation = self.declaration.prepare_job(reader)
        except ThematicaError as error:
            # Only an exception from processAlgorithm fails a run in every interface.
            self._preparation = error
        return True

    def processAlgorithm(
        self,
        parameters: dict[str, Any],
        context: QgsProcessingContext,
        feedback: QgsProcessingFeedback,
    ) -> dict[str, Any]:
        parameter_values = ParameterValues(self, parameters, context)
        try:
            if isinstance(self._preparation, PreparedJob):
                return self._run_job(
                    self._preparation, parameter_values, feedback or QgsProcessingFeedback()
                )
            message = str(self._preparation)
        except ThematicaError as error:
            message = str(error)
        except OSError as error:
            message = f"A file could not be read or written: {error}."
        finally:
            # The inputs keep their files open.
            self._preparation = None
        raise QgsProcessingException(message)

    def _run_job(
        self, job: PreparedJob, parameter_values: ParameterValues, feedback: QgsProcessingFeedback
    ) -> dict[str, Any]:
        with Staging() as staging:
            outputs = Outputs(parameter_values, staging, job.sources, self._open_layers, feedback)
            with run_worker_job(job.build_job(staging, outputs.paths), staging, feedback) as result:
                delivered = outputs.deliver(job.convert_tables(result.tables))
                configure_result_layers(self, delivered, parameter_values.context)
                return result.values | delivered
