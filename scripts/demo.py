"""Sets everything up and classifies the sample scene into the clone's `output` directory."""

import os
import shlex
from pathlib import Path

from run import ROOT, execute_command

COMMAND = [
    *("qgis_process", "run", "thematica:classify", "--"),
    *(f"INPUT=resources/sample/band{number}.tif" for number in range(1, 6)),
    "TRAINING=resources/sample/polygons.gpkg",
    "CLASS_FIELD=id",
    "NAME_FIELD=label",
    "VALIDATION=resources/sample/points.gpkg",
    "OUTPUT=output/map.tif",
    "OUTPUT_ACCURACY=output/accuracy.csv",
    "OUTPUT_REPORT=output/report.html",
]

if __name__ == "__main__":
    os.chdir(ROOT)
    Path("output").mkdir(exist_ok=True)
    print("python3 scripts/run.py", shlex.join(COMMAND), flush=True)
    execute_command(COMMAND)
