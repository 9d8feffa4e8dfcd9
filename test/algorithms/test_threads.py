import subprocess
import sys

SCRIPT = """
import os, time
from qgis.core import QgsApplication, QgsCoordinateReferenceSystem, QgsTask
import thematica

def get_crs_wkt(*_):
    return QgsCoordinateReferenceSystem("EPSG:32633").toWkt()

application = QgsApplication([], False)
application.initQgis()
application.taskManager().threadPool().setExpiryTimeout(600)
plugin = thematica.classFactory(None)
plugin.initProcessing()
task = QgsTask.fromFunction("first use", get_crs_wkt)
application.taskManager().addTask(task)
task.waitForFinished(200)
before = get_crs_wkt()
time.sleep(1)
print("UTM zone 33N" in before, get_crs_wkt() == before, flush=True)
os._exit(0)
"""


def test_crs_first_used_by_a_background_run_keeps_its_definition():
    process = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True)
    assert process.stdout.split() == ["True", "True"], process.stderr
