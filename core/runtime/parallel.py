"""Threads: the only parallelism inside a job."""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import islice
from typing import TypeVar

from ..feedback import Feedback

Item = TypeVar("Item")
Result = TypeVar("Result")


def resolve_thread_count(requested_count: int) -> int:
    """Return `requested_count`, or for 0 the number of cores available to this process."""
    if requested_count:
        return requested_count
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def map_ordered(
    function: Callable[[Item], Result], items: Sequence[Item], thread_count: int, feedback: Feedback
) -> Iterator[Result]:
    """Yield `function(item)` in order, reporting progress, with a bounded number pending."""
    return report_progress(
        map_lazily(function, items, thread_count, 2 * thread_count), len(items), feedback
    )


def map_lazily(
    function: Callable[[Item], Result],
    items: Iterable[Item],
    thread_count: int,
    max_pending: int = 0,
) -> Generator[Result, None, None]:
    """Yield `function(item)` in order, consuming `items` lazily.

    At most `max_pending` items are submitted ahead of the consumer; 0 means `thread_count + 1`.
    """
    pool = ThreadPoolExecutor(thread_count)
    try:
        yield from submit_ordered(
            lambda item: pool.submit(function, item).result, items, max_pending or thread_count + 1
        )
    finally:
        pool.shutdown(cancel_futures=True)


def submit_ordered(
    submit: Callable[[Item], Callable[[], Result]], items: Iterable[Item], max_pending: int
) -> Generator[Result, None, None]:
    """Yield results in order. `submit` starts a task and returns a blocking result getter."""
    result_getters = map(submit, items)
    pending = deque(islice(result_getters, max_pending))
    while pending:
        result = pending.popleft()()
        pending.extend(islice(result_getters, 1))
        yield result


def report_progress(
    results: Generator[Result, None, None], total_count: int, feedback: Feedback
) -> Iterator[Result]:
    """Report progress as `results` are consumed, and close the generator on early exit."""
    with closing(results):
        for completed_count, result in enumerate(results, start=1):
            yield result
            feedback.set_progress(completed_count / total_count)
