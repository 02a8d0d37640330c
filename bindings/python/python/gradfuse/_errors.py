"""Finds the user's own line, and refuses what cannot be traced there."""

import os
import sys

import numpy as np

from ._native import Error

_LIBRARIES = tuple(os.path.dirname(file) + os.sep for file in (__file__, np.__file__))


def user_line() -> tuple[str, int]:
    """The innermost line that is running outside this package and NumPy."""
    frame = sys._getframe(1)
    while frame.f_back and frame.f_code.co_filename.startswith(_LIBRARIES):
        frame = frame.f_back
    return frame.f_code.co_filename, frame.f_lineno


def refusal(message: str, advice: str | None = None) -> Error:
    """An error like the library's own. It is no `TypeError`, which NumPy would swallow."""
    file, line = user_line()
    error = Error(f"error: {message}\n --> {file}:{line}" + f"\n  = help: {advice}" * bool(advice))
    error.kind = "program"
    error.line = line
    return error
