"""The child of a `FaultInjector`: it runs an algorithm for each JSON line on standard input."""

import faulthandler
import json
import os
import socket
import sys
from contextlib import ExitStack, contextmanager
from unittest import mock

from .syscall_faults import install_filter

_TIMEOUT_SECONDS = 60


@contextmanager
def run_job_in_process(job, staging, feedback):
    """Replace `run_worker_job`: starting a worker takes many times as long as these jobs."""
    from osgeo import gdal, osr

    from thematica.core.errors import ThematicaError
    from thematica.core.jobs import worker
    from thematica.core.jobs.client import decode_result

    request = {"job": job, "gdal": {}, "proj": osr.GetPROJSearchPaths(), "packages": ""}
    job_file = staging.allocate_scratch_path(".json")
    job_file.write_text(json.dumps(request))
    staging.create_directories()
    with mock.patch.object(worker, "_load_package"):
        kind, value = worker._execute_job(job_file, lambda *message: None)
    # As in qgis_process.
    gdal.DontUseExceptions()
    if kind == "error":
        raise ThematicaError(value)
    yield decode_result(value)


def main():
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    install_filter(socket.socket(fileno=int(sys.argv[1])))
    from qgis.core import QgsApplication, QgsProcessingException

    import thematica

    from .running import run_processing

    application = QgsApplication([], False)
    application.initQgis()
    plugin = thematica.classFactory(None)
    plugin.initProcessing()
    for line in sys.stdin:
        name, parameters, uses_worker = json.loads(line)
        faulthandler.dump_traceback_later(_TIMEOUT_SECONDS, exit=True)
        with ExitStack() as stack:
            if not uses_worker:
                target = "thematica.algorithms.base.run_worker_job"
                stack.enter_context(mock.patch(target, run_job_in_process))
            try:
                run_processing(name, parameters)
                error = ""
            except QgsProcessingException as exception:
                error = str(exception)
        faulthandler.cancel_dump_traceback_later()
        print(json.dumps(error), file=replies, flush=True)
    # Like the worker, it does not wait for GDAL to close the files that it failed to write.
    os._exit(0)


if __name__ == "__main__":
    main()
