"""The interface that runs the block loop's tasks, and its implementation on threads."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, Protocol, TypeVar

from ..feedback import Feedback
from ..runtime.parallel import map_ordered

Item = TypeVar("Item")
Result = TypeVar("Result")


class Executor(Protocol):
    """Runs tasks concurrently: see `ThreadExecutor` and `dask_executor.DaskExecutor`."""

    def map_ordered(
        self, function: Callable[[Item], Result], items: Sequence[Item], feedback: Feedback
    ) -> Iterator[Result]:
        """Yield `function(item)` for each item, in order, and report progress to `feedback`.

        Only a bounded number of results are computed ahead of the consumer.
        """


class ThreadExecutor(NamedTuple):
    """An `Executor` that uses `thread_count` threads of this process."""

    thread_count: int

    def map_ordered(
        self, function: Callable[[Item], Result], items: Sequence[Item], feedback: Feedback
    ) -> Iterator[Result]:
        return map_ordered(function, items, self.thread_count, feedback)
