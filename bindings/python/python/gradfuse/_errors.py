"""Finds the user's own line, and refuses what cannot be traced there."""

import sys
import threading
from typing import TYPE_CHECKING

from ._native import Error

if TYPE_CHECKING:
    from ._trace import Trace

_LIBRARIES = "gradfuse", "numpy", "scipy", "torch", "contextlib"

# A file and a line.
Place = tuple[str, int]


class Thread(threading.local):
    trace: "Trace | None" = None


THREAD = Thread()


def user_line() -> Place:
    """The innermost line that is running outside this package and the libraries that it traces."""
    frame = sys._getframe(1)
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] in _LIBRARIES:
        frame = frame.f_back
    return frame.f_code.co_filename, frame.f_lineno


def error(message: str, advice: str | None = None, place: Place | None = None) -> Error:
    """An error like the library's own. It is no `TypeError`, which NumPy would swallow."""
    file, line = place or user_line()
    help_line = f"\n  = help: {advice}" if advice else ""
    failure = Error(f"error: {message}\n --> {file}:{line}{help_line}")
    failure.kind = "program"
    failure.place = file
    failure.line = line
    return failure


def refusal(message: str, advice: str | None = None) -> Error:
    """An error that fails the trace even if the function catches it, as NumPy has none."""
    failure = error(message, advice)
    if THREAD.trace is not None and THREAD.trace.refusal is None:
        THREAD.trace.refusal = failure
    return failure
