"""Child Python processes that can be canceled."""

from __future__ import annotations

import queue
import subprocess
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from .interpreter import NO_WINDOW_FLAG, find_interpreter

_POLL_SECONDS = 0.05


@contextmanager
def spawn_python(
    arguments: Sequence[str | Path], check_canceled: Callable[[], None] | None, **options: Any
) -> Iterator[tuple[subprocess.Popen[bytes], Iterator[bytes]]]:
    """Start the worker's interpreter, and yield the process and its standard output's lines.

    The process is killed when the block ends. `check_canceled` is called while waiting for a line,
    and `options` go to `subprocess.Popen`.
    """
    process = subprocess.Popen(
        [find_interpreter(), *arguments], stdin=subprocess.PIPE, stdout=subprocess.PIPE,
        start_new_session=True, creationflags=NO_WINDOW_FLAG, **options,
    )  # fmt: skip
    lines: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    reader = threading.Thread(target=_read_output_lines, args=(process, lines), daemon=True)
    reader.start()
    with process:
        try:
            yield process, _poll_output_lines(lines, check_canceled)
        finally:
            process.kill()
            reader.join()


def _read_output_lines(process: subprocess.Popen[bytes], lines: queue.SimpleQueue[bytes]) -> None:
    for line in process.stdout or ():
        lines.put(line)
    lines.put(b"")


def _poll_output_lines(
    lines: queue.SimpleQueue[bytes], check_canceled: Callable[[], None] | None
) -> Iterator[bytes]:
    while True:
        if check_canceled:
            check_canceled()
        try:
            line = lines.get(timeout=_POLL_SECONDS)
        except queue.Empty:
            continue
        if not line:
            return
        yield line
