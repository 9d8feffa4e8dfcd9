"""Inputs that are a file, or several lines of text that may instead be in a file."""

from __future__ import annotations

import os.path
import re
from pathlib import Path

from ... import limits
from ...errors import ThematicaError
from ...vector.data_source import Source
from .reader import Input, InputReader, get_text

# One line that starts as a path does or ends in an extension, and has no condition in it.
_PATH_PATTERN = re.compile(r"([A-Za-z]:[\\/]|[~.]*[\\/])[^\n<>;]*|[^\n<>=:;#]*\.[A-Za-z]\w{1,5}")


def build_file_input(reader: InputReader, name: str) -> Input:
    """Return a file parameter, whose entry in the job is its absolute path."""
    path = str(Path(reader.get_file_path(name)).absolute())
    return Input.from_value(path, [Source(path)])


def build_text_input(reader: InputReader, name: str) -> Input:
    """Return a text parameter, or the content of the file that it names."""
    text, sources = get_text(reader, name), []
    path = os.path.expanduser(text.strip().strip("\"'"))  # noqa: PTH111
    # Unlike Path.is_file, this returns False for text that is too long to be a path.
    if os.path.isfile(path):  # noqa: PTH113
        text, sources = _read_text_file(Path(path), name), [Source(path)]
    elif _PATH_PATTERN.fullmatch(path):
        raise ThematicaError(f"{name}: there is no file '{path}'.")
    if len(text) > limits.MAX_TEXT_BYTES:
        raise _build_length_error(name)
    if not text.strip():
        raise ThematicaError(f"{name} is empty.")
    return Input.from_value(text, sources)


def _read_text_file(path: Path, name: str) -> str:
    try:
        if path.stat().st_size > limits.MAX_TEXT_BYTES:
            raise _build_length_error(name)
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise ThematicaError(f"{name}: '{path.name}' is not UTF-8 text; save it as that.") from None
    except OSError as error:
        raise ThematicaError(f"{name}: '{path}' cannot be read: {error.strerror}.") from None


def _build_length_error(name: str) -> ThematicaError:
    return ThematicaError(f"{name} is too long; the limit is {limits.MAX_TEXT_BYTES >> 20} MB.")
