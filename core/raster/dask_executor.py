"""Running a block function on a Dask cluster."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from ..errors import ThematicaError, format_list
from ..feedback import Feedback
from ..runtime.parallel import report_progress, submit_ordered
from .source import Raster, RasterSource, configure_gdal
from .stack import open_source

Item = TypeVar("Item")
Result = TypeVar("Result")

_TIMEOUT_SECONDS = 10
_WORKER_TIMEOUT_SECONDS = 60


class DaskExecutor:
    """An `Executor` on the Dask cluster whose scheduler is at `address`.

    Construction checks that the scheduler and workers have this version of the code, and that the
    workers can read `rasters`.
    """

    def __init__(self, address: str, rasters: Sequence[Raster]) -> None:
        import distributed

        self._address = address
        try:
            self._client = distributed.Client(
                address, timeout=_TIMEOUT_SECONDS, set_as_default=False
            )
        except (OSError, ValueError, TypeError) as error:
            raise ThematicaError(
                f"SCHEDULER: no Dask scheduler answers at '{address}' ({error}); give an address "
                "such as tcp://host:8786."
            ) from None
        try:
            self._wait_for_workers()
            self._check_code_version()
            for raster in rasters:
                self._check_raster(raster)
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._client.close()

    def describe_workers(self) -> str:
        """Return the numbers of workers and threads, as a phrase."""
        thread_counts = self._client.nthreads()
        return f"{len(thread_counts)} Dask workers, with {sum(thread_counts.values())} threads"

    def map_ordered(
        self, function: Callable[[Item], Result], items: Sequence[Item], feedback: Feedback
    ) -> Iterator[Result]:
        """Yield `function(item)` for each item, in order. Dask retries a lost worker's items."""
        # As a task's result, `function` is sent to each worker once, and is recomputed if lost.
        function_future = self._client.submit(_cache_on_worker, _OpaqueValue(function), pure=False)

        def submit_item(item: Item) -> Callable[[], Result]:
            future = self._client.submit(
                _run_task, function_future, _OpaqueValue(item), compute_source_hash(), pure=False
            )
            return lambda: self._wait_for_result(future)

        max_pending = 2 * max(1, sum(self._client.nthreads().values()))
        return report_progress(
            submit_ordered(submit_item, items, max_pending), len(items), feedback
        )

    def _wait_for_result(self, future: Any) -> Any:
        from distributed import KilledWorker
        from distributed import TimeoutError as DaskTimeoutError

        try:
            while True:
                try:
                    return future.result(_TIMEOUT_SECONDS)
                except DaskTimeoutError:
                    self._wait_for_workers()
        except KilledWorker:
            cause = "one block killed every worker that tried it; are they short of memory?"
        except (CancelledError, OSError):
            cause = "the connection to its scheduler was lost."
        raise ThematicaError(f"The cluster at '{self._address}' failed: {cause}")

    def _wait_for_workers(self) -> None:
        from distributed import TimeoutError as DaskTimeoutError

        try:
            self._client.wait_for_workers(1, _WORKER_TIMEOUT_SECONDS)
        except DaskTimeoutError:
            raise ThematicaError(f"The scheduler at '{self._address}' has no workers.") from None

    def _check_code_version(self) -> None:
        # A local function is pickled by value, so it runs even where this package is absent.
        def probe_source_hash() -> str:
            try:
                return str(
                    __import__(
                        "thematica.core.raster.dask_executor", fromlist=["_"]
                    ).compute_source_hash()
                )
            except ImportError as error:
                return f"cannot import it ({error})"

        responses = {
            "the scheduler": self._client.run_on_scheduler(probe_source_hash),
            **self._client.run(probe_source_hash),
        }
        problems = [
            f"{node} {response if ' ' in response else 'has another version'}"
            for node, response in responses.items()
            if response != compute_source_hash()
        ]
        if problems:
            raise ThematicaError(
                f"The cluster needs this version of Thematica, but {format_list(problems, 3)}; "
                "install the same version there."
            )

    def _check_raster(self, raster: Raster) -> None:
        expected = _read_raster_signature(raster.source.to_absolute())
        for worker, actual in self._client.run(
            _read_raster_signature, raster.source.to_absolute()
        ).items():
            if actual != expected:
                problem = "cannot read it" if actual is None else "finds another raster there"
                raise ThematicaError(
                    f"Workers need '{raster.source.to_absolute().uri}' at that same path, but "
                    f"{worker} {problem}; put it on storage that they share."
                )


@cache
def compute_source_hash() -> str:
    """Return a hash of the source code of `core`."""
    root = Path(__file__).parents[1]
    files = sorted(root.rglob("*.py"), key=lambda file: file.relative_to(root).as_posix())
    return hashlib.sha256("".join(file.read_text("utf-8") for file in files).encode()).hexdigest()


class _OpaqueValue:
    """Prevents Dask from traversing a value, in which it would interpret tuples as tasks."""

    def __init__(self, value: Any) -> None:
        self.value = value


def _cache_on_worker(value: _OpaqueValue) -> _OpaqueValue:
    return value


def _run_task(function: _OpaqueValue, item: _OpaqueValue, expected_hash: str) -> Any:
    if compute_source_hash() != expected_hash:
        raise ThematicaError("A worker that joined the cluster has another version of Thematica.")
    return function.value(item.value)


def _read_raster_signature(source: RasterSource) -> tuple[object, ...] | None:
    configure_gdal()
    try:
        raster = open_source(source)
    except ThematicaError:
        return None
    return (
        raster.grid.window,
        raster.grid.transform,
        [str(band.stored_dtype) for band in raster.bands],
    )
