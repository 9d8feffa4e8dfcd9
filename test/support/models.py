"""Building a saved model, as the graphical modeler does."""

from qgis.core import (
    QgsProcessingModelAlgorithm,
    QgsProcessingModelChildAlgorithm,
    QgsProcessingModelChildParameterSource,
    QgsProcessingModelOutput,
)

ParameterSource = QgsProcessingModelChildParameterSource


class ProcessingModelBuilder:
    def __init__(self):
        self._model = QgsProcessingModelAlgorithm("chain", "tests")

    def add_step(self, name, algorithm_id, parameters, outputs=()):
        """Add an algorithm. `outputs` become model outputs: `<name>_<output>` in lower case."""
        child = QgsProcessingModelChildAlgorithm(algorithm_id)
        child.setChildId(name)
        for key, value in parameters.items():
            source = (
                value
                if isinstance(value, ParameterSource)
                else ParameterSource.fromStaticValue(value)
            )
            child.addParameterSources(key, [source])
        model_outputs = {}
        for output in outputs:
            label = f"{name}_{output}".lower()
            model_outputs[label] = QgsProcessingModelOutput(label, label)
            model_outputs[label].setChildId(name)
            model_outputs[label].setChildOutputName(output)
        child.setModelOutputs(model_outputs)
        self._model.addChildAlgorithm(child)

    def save_model(self, path):
        self._model.updateDestinationParameters()
        assert self._model.toFile(str(path))
        return str(path)


def get_step_output(step, name):
    return ParameterSource.fromChildOutput(step, name)
