"""The speed task for expert rules, beside QGIS's raster calculator."""

import os
from dataclasses import dataclass

from .external import crop_scene, time_program
from .peers import Timing, Trial
from .tasks import Task

_RULES = "@4 < 1400: 1; (@4 - @3) / (@4 + @3) > 0.1: 2; @5 > 4000 and @3 > 3000: 3; else 4"
_EXPRESSION = (
    "if({4} < 1400, 1, if(({4} - {3}) / ({4} + {3}) > 0.1, 2, if({5} > 4000 AND {3} > 3000, 3, 4)))"
)


@dataclass(frozen=True)
class Calculator:
    expression: str
    """``{4}`` stands for the fourth band."""
    megapixels: float
    name: str = "QGIS raster calculator"

    def run(self, trial: Trial) -> Timing:
        side, output = trial.get_crop_size(self.megapixels), trial.directory / "calculator.tif"

        def time_crop(side: int) -> float:
            path = crop_scene(trial, side)
            expression = self.expression.format(*(f'"{path.stem}@{band}"' for band in range(7)))
            settings = [f"LAYERS={path}", f"EXPRESSION={expression}", f"OUTPUT={output}"]
            return time_program(
                ["qgis_process", "run", "native:rastercalc", "--", *settings], os.environ
            )

        # Starting up does not grow with the scene, so it must not be scaled up with the crop.
        start = time_crop(16)
        return Timing(start, time_crop(side) - start, side, output)


TASKS = {
    "rules": Task(
        "rules", 700, [(Calculator(_EXPRESSION, 60), 2)], {"RULES": _RULES}, supervised=False
    ),
}
