"""Each write, close and rename of a job fails in turn, and the outputs are all earlier or all new.

Set THEMATICA_FAULT_SEED to draw other errors, and THEMATICA_ALL_FAULTS=1 to leave out no call.
"""

import errno
import json
import os
import random
import re
import shutil
import sqlite3
import zipfile
from collections import defaultdict
from contextlib import closing

import numpy as np
import pytest
from osgeo import gdal, ogr

from ..support import fault_driver
from ..support.files import write_raster, write_vector
from ..support.scene import make_training_features
from ..support.syscall_faults import IS_SUPPORTED, FaultInjector

SEED = int(os.environ.get("THEMATICA_FAULT_SEED", "0"))
ERRORS = {
    "write": [errno.ENOSPC, errno.EIO, errno.EFBIG],
    "close": [errno.EIO, errno.ENOSPC],
    "rename": [errno.EACCES, errno.ENOSPC],
}
# A job's algorithm and outputs. `file:table` is a table in a database.
JOBS = {
    "main": ("minimumdistance", {
        "OUTPUT": "map.tif", "OUTPUT_CONFIDENCE": "confidence.tif", "OUTPUT_MODEL": "model.thm",
        "OUTPUT_REPORT": "report.html", "OUTPUT_MATRIX": "matrix.csv",
        "OUTPUT_ACCURACY": "project.sqlite:accuracy",
    }),
    "other formats": ("minimumdistance", {
        "OUTPUT": "map.gpkg", "OUTPUT_PROBABILITIES": "probabilities.img",
        "OUTPUT_MATRIX": "matrix.xlsx", "OUTPUT_ACCURACY": "accuracy.ods",
    }),
    "database": ("minimumdistance", {
        "OUTPUT_MATRIX": "project.gpkg:matrix", "OUTPUT_ACCURACY": "project.gpkg:accuracy",
    }),
    "two databases": ("minimumdistance", {
        "OUTPUT": "map.img", "OUTPUT_MATRIX": "project.gpkg:matrix",
        "OUTPUT_ACCURACY": "project.sqlite:accuracy",
    }),
    "uncompressed": ("reduce", {"OUTPUT": "components.tif", "OUTPUT_TRANSFORM": "transform.thm"}),
    "shapefile": ("splitsamples", {"OUTPUT_TRAINING": "a.shp", "OUTPUT_VALIDATION": "b.fgb"}),
    "text": ("splitsamples", {"OUTPUT_TRAINING": "a.csv", "OUTPUT_VALIDATION": "b.geojson"}),
    "geopackage": ("splitsamples", {"OUTPUT_TRAINING": "a.gpkg", "OUTPUT_VALIDATION": "b.gpkg:b"}),
    "objects": ("describeobjects", {"OUTPUT": "objects.gpkg", "OUTPUT_MAP": "map.tif"}),
}  # fmt: skip


@pytest.fixture(scope="module")
def injector():
    if not IS_SUPPORTED:
        pytest.skip("system calls can be failed only on x86-64 Linux")
    injector = FaultInjector(f"thematica.test.support.{fault_driver.__name__.rpartition('.')[2]}")
    with injector.process:
        if not injector.is_active:
            pytest.skip("this kernel has no seccomp notifications")
        yield injector


class Job:
    """A job whose earlier and new runs differ in every output."""

    def __init__(self, injector, scene, name, uses_worker=False):
        self.injector, self.directory = injector, scene.directory / "outputs"
        self._uses_worker, self._copy = uses_worker, scene.directory / "earlier"
        self._algorithm, outputs = JOBS[name]
        self._outputs = {key: self._format_destination(value) for key, value in outputs.items()}
        self.directory.mkdir()
        write_vector(self.directory / "project.gpkg", make_training_features(), layer="plots")
        ogr.GetDriverByName("SQLite").CreateDataSource(str(self.directory / "project.sqlite"))
        self._set_inputs(scene, ("a", "b", "c"), scene.values[:, ::-1] // 2)
        assert self._run() == ""
        (self.directory / "map.tif.ovr").write_text("an earlier overview")
        (self.directory / "map.qml").write_text("<rasterrenderer/>")
        shutil.copytree(self.directory, self._copy)
        self.earlier_state = read_state(self.directory)
        self._set_inputs(scene, ("x", "y", "z"), scene.values)
        assert self.run_with_fault() == ""
        self.calls, self.new_state = injector.calls, read_state(self.directory)

    def run_with_fault(self, *fault):
        shutil.rmtree(self.directory)
        shutil.copytree(self._copy, self.directory)
        self.injector.set_fault(self.directory, *fault)
        return self._run()

    def find_violation(self, index, generator, allows_persistence=True):
        """Fail call number `index`, and describe what is wrong afterwards, if anything."""
        kind, file_name = self.calls[index]
        is_persistent = kind == "write" and allows_persistence and generator.random() < 0.5
        error = self.run_with_fault(index, generator.choice(ERRORS[kind]), is_persistent)
        assert len(self.injector.calls) > index
        state = read_state(self.directory)
        expected = self.earlier_state if error else self.new_state
        names = [name for name in {*state, *expected} if state.get(name) != expected.get(name)]
        if names or re.search("Traceback|unexpectedly", error):
            return f"{kind} {index} on {file_name} ({is_persistent=}): {names} differ; {error=}"
        return None

    def _run(self):
        request = [self._algorithm, self._inputs | self._outputs, self._uses_worker]
        print(json.dumps(request), file=self.injector.process.stdin, flush=True)
        return json.loads(self.injector.process.stdout.readline())

    def _format_destination(self, name):
        file_name, _, table = name.partition(":")
        path = self.directory / file_name
        return f"ogr:dbname='{path}' table=\"{table}\" (geom)" if table else str(path)

    def _set_inputs(self, scene, classes, values):
        image = write_raster(scene.get_path(f"{classes[0]}.tif"), values)
        rows = make_training_features(classes, note=["text " * 40] * 9)
        training = write_vector(scene.get_path(f"{classes[0]}.gpkg"), rows)
        stripes = np.tile(np.arange(60, dtype=np.uint8) // 20 + ord(classes[0]), (48, 1))
        class_map = write_raster(scene.get_path(f"{classes[0]}_map.tif"), stripes)
        self._inputs = {"THREADS": 1, "CLASS_FIELD": "class"} | {
            "minimumdistance": {"INPUT": [image], "TRAINING": training, "FOLDS": 2},
            "reduce": {"INPUT": [image]},
            "splitsamples": {"INPUT": training},
            "describeobjects": {"INPUT": class_map, "MAP": class_map},
        }[self._algorithm]


def read_state(directory):
    """Return each file's content, without the timestamps that databases and archives hold."""
    state = {}
    # SQLite first rolls back any journal, as it would for the next program to open the file.
    for path in [*directory.glob("*.gpkg"), *directory.glob("*.sqlite")]:
        with closing(sqlite3.connect(path)) as database:
            schema = database.execute("SELECT name, sql, type, rootpage FROM sqlite_master")
            tables = {
                name: (
                    sql,
                    kind == "table" and page and [*database.execute(f'SELECT * FROM "{name}"')],
                )
                for name, sql, kind, page in schema.fetchall()
            }
        state[path.name] = re.sub(r"\d{4}-\d\d-\d\dT[\d:.]+Z", "", str(sorted(tables.items())))
    for path in directory.iterdir():
        if path.suffix in (".thm", ".xlsx", ".ods") and zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                state[path.name] = archive.testzip() or [*map(archive.read, archive.namelist())]
        elif path.suffix == ".img":
            # A lost write may change only bytes that are never read.
            dataset = gdal.Open(str(path))
            state[path.name] = gdal.Info(dataset, allMetadata=True), dataset.ReadRaster()
        # A journal that is still there was never completed, and SQLite ignores it.
        elif path.name not in state and not path.name.endswith("-journal"):
            state[path.name] = path.is_dir() or path.read_bytes()
    return state


def sample_calls(calls, generator, max_count):
    """Return call indices: the last of each kind on each file, and up to `max_count` others."""
    groups = defaultdict(list)
    for index, call in enumerate(calls):
        groups[call].append(index)
    if os.environ.get("THEMATICA_ALL_FAULTS"):
        return range(len(calls))
    return sorted(
        index
        for *others, last in groups.values()
        for index in [last, *generator.sample(others, min(max_count, len(others)))]
    )


def assert_no_violations(job, indices, generator, **options):
    violations = (job.find_violation(index, generator, **options) for index in indices)
    if report := "\n".join(filter(None, violations)):
        pytest.fail(report, pytrace=False)


def test_classification_outputs_are_atomic_when_any_system_call_fails(injector, scene):
    job = Job(injector, scene, "main")
    assert {kind for kind, _ in job.calls} == {"write", "close", "rename"}
    for name in ("map.tif", "model.thm", "report.html", "matrix.csv", "project.sqlite"):
        assert ("write", name) in job.calls and job.earlier_state[name] != job.new_state[name]
    assert_no_violations(job, range(len(job.calls)), random.Random(SEED))


@pytest.mark.parametrize("name", list(JOBS)[1:])
def test_outputs_of_every_format_are_atomic_when_a_system_call_fails(injector, scene, name):
    job, generator = Job(injector, scene, name), random.Random(SEED)
    # Undoing the first of two databases takes a disk that can still be written.
    options = {"allows_persistence": name != "two databases"}
    assert_no_violations(job, sample_calls(job.calls, generator, 1), generator, **options)


def test_outputs_are_atomic_when_a_worker_system_call_fails(injector, scene):
    job, generator = Job(injector, scene, "main", uses_worker=True), random.Random(SEED)
    names = ("map.tif", "model.thm", "report.html")
    indices = [
        generator.choice([index for index, call in enumerate(job.calls) if call == ("write", name)])
        for name in names
    ]
    assert_no_violations(job, indices, generator)
