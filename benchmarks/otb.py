"""Orfeo ToolBox's applications as peers."""

import shutil
from dataclasses import dataclass

from .external import ENVIRONMENT, crop_scene, time_program
from .peers import MissingPeer, Timing, Trial


@dataclass(frozen=True)
class Orfeo:
    application: str
    arguments: str
    """Separated by spaces; ``{input}`` and ``{output}`` stand for the two files."""
    megapixels: float
    same_labels: bool = False
    """Whether its output is a map that should match the plugin's."""

    @property
    def name(self) -> str:
        return f"Orfeo ToolBox {self.application}"

    def run(self, trial: Trial) -> Timing:
        launcher = shutil.which(f"otbcli_{self.application}")
        if launcher is None:
            raise MissingPeer("Orfeo ToolBox is not installed")
        side, output = trial.get_crop_size(self.megapixels), trial.directory / "otb.tif"
        environment = ENVIRONMENT | {"ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS": str(trial.threads)}

        def time_crop(side: int) -> float:
            files = {"input": crop_scene(trial, side), "output": output}
            words = [word.format(**files) for word in self.arguments.split()]
            return time_program([launcher, *words, "-progress", "0"], environment)

        # Starting up does not grow with the scene, so it must not be scaled up with the crop.
        start = time_crop(16)
        return Timing(start, time_crop(side) - start, side, output if self.same_labels else None)
